//go:build linux && (amd64 || arm64)

package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/realhw/vm"
)

// roleVariable tells a test that it runs in a process of its own, for the test of the same name.
const roleVariable = "DOORBELL_TEST_ROLE"

func TestMain(m *testing.M) {
	Trampoline()
	vm.Init()
	os.Exit(m.Run())
}

var (
	hello   = &driver.Hello{Namespace: 1, BlockBytes: 512, Capacity: 1000, MaxTransfer: 8, ListPages: [][]nvme.IOVA{{0x1000}}}
	request = &driver.Dispatch{Request: 7, Op: driver.Flush}
)

type heard []driver.RequestID

func (h *heard) Observe(id driver.RequestID) { *h = append(*h, id) }
func (h *heard) Propose(p *driver.Proposal)  { *h = append(*h, p.Request) }

// open ends a test whose kernel cannot confine.
func open(t testing.TB, image []byte, config Config) confine.Program {
	t.Helper()
	needLandlock(t)
	program, err := Load(image, config)
	require.NoError(t, err)
	t.Cleanup(func() { program.Close() })
	return program
}

func needLandlock(t testing.TB) {
	t.Helper()
	ruleset, err := denyAllRuleset()
	if err != nil {
		testenv.Lack(t, err)
	}
	closeAll(ruleset)
}

// handle returns what the driver said, and what Handle panicked with.
func handle(d driver.Driver, events ...driver.Event) (said heard, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = value.(error)
		}
	}()
	for _, event := range events {
		d.Handle(event, &said)
	}
	return said, nil
}

func requireFailure(t *testing.T, err error, kind confine.Kind, detail string) *confine.Failure {
	t.Helper()
	failure, ok := errors.AsType[*confine.Failure](err)
	require.True(t, ok, "want a failure, got %v", err)
	require.Equal(t, kind, failure.Kind, "%v\n%s", failure, failure.Stderr)
	require.Contains(t, failure.Detail, detail)
	return failure
}

func writeProgram(t testing.TB, folder, name string, image []byte) string {
	t.Helper()
	path := filepath.Join(folder, name)
	require.NoError(t, os.WriteFile(path, image, 0o755))
	return path
}

// children returns this process's children, zombies included.
func children(t *testing.T) (pids []int) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	for _, path := range stats {
		if fields := statFields(path); len(fields) > 1 && fields[1] == strconv.Itoa(os.Getpid()) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// statFields starts at the state.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path)
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func pidOf(d driver.Driver) int { return d.(*instance).process.Pid }

// rerunTest returns a command that runs tests of this binary, where any user can.
func rerunTest(t *testing.T, pattern string) *exec.Cmd {
	folder, err := os.MkdirTemp("", "again")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	require.NoError(t, os.Chmod(folder, 0o755))
	command := exec.Command(writeProgram(t, folder, "test", testbuild.Read(t, "/proc/self/exe")), "-test.v", "-test.run", fmt.Sprintf("^(%s)$", pattern))
	command.Dir = folder
	command.Env = append(os.Environ(), roleVariable+"="+t.Name(),
		hostiletest.PrebuiltVariable+"="+writeProgram(t, folder, "hostile", hostiletest.Blank(t)))
	return command
}

func inOwnProcess(t *testing.T) bool { return os.Getenv(roleVariable) == t.Name() }

// setPatience gives a driver less patience, and does not charge it for its start.
func setPatience(d driver.Driver, patience time.Duration) {
	d.(*instance).mutex.Lock()
	defer d.(*instance).mutex.Unlock()
	w := &d.(*instance).monitor
	w.config.Patience, w.debt, w.slept = patience, 0, 0
	w.used, _ = processorTime(w.pid)
}
