//go:build linux && (amd64 || arm64)

package process

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

// tight keeps the attacks small. Only those on time have less patience.
var tight = Config{MemoryBytes: 96 << 20, Threads: 12, Patience: 30 * time.Second}

const brief = 50 * time.Millisecond

// unconfined gives the driver events with nothing in its way, and returns its stderr.
func unconfined(t *testing.T, image []byte, events ...driver.Event) string {
	command := exec.Command(writeProgram(t, t.TempDir(), "driver", image))
	var stdin []byte
	for _, event := range events {
		stdin = driver.AppendEvent(stdin, event)
	}
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = bytes.NewReader(stdin), &stderr
	require.NoError(t, command.Start())
	command.Wait()
	return stderr.String()
}

func TestAttacksAreContained(t *testing.T) {
	folder := t.TempDir()
	secret := filepath.Join(folder, "secret")
	require.NoError(t, os.WriteFile(secret, []byte("the test's own secret"), 0o644))
	other := writeProgram(t, folder, "other", hostiletest.Executable(t, "another-program-ran"))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	defer signal.Stop(signals)

	for _, c := range []struct {
		plan   string
		kind   confine.Kind
		detail string
		// gain is what the driver prints when nothing stops it.
		gain string
	}{
		{"open " + secret, confine.Escape, fmt.Sprintf("the file %q (openat)", secret), "the test's own secret"},
		{"open /proc/self/cgroup/../../.." + secret, confine.Escape, "(openat)", "attack failed"},
		{"socket", confine.Escape, "forbidden system call (socket)", "worked: a socket"},
		{"fork", confine.Escape, "start a process", "worked: a child"},
		{"exec " + other, confine.Escape, "run a program", "another-program-ran"},
		{"signal", confine.Escape, "signal another process", "worked: a signal sent"},
		{"signal-by-io", confine.Escape, "(fcntl)", "worked: the parent owns stdin"},
		{"outlive", confine.Escape, "(prctl)", "worked: no signal"},
		{"spin 500", confine.Hang, "processor time", "worked: spun"},
		{"sleep 1000", confine.Hang, "slept", "worked: a sleep"},
		{"memory 160", confine.Memory, "bytes of memory", "worked: 160 MiB"},
		{"frozen-memory 256", confine.Memory, "bytes of memory", "worked: 256 MiB"},
		{"threads 40", confine.Memory, "more than 12 threads", "worked: 40 threads"},
		{"print", confine.Flood, "printed", "worked: 4 MiB"},
		{"messages", confine.Flood, "messages", "worked: 32768 messages"},
	} {
		name, _, _ := strings.Cut(c.plan, " ")
		t.Run(name, func(t *testing.T) {
			image := hostiletest.Executable(t, c.plan)
			failure := requireContained(t, image, c.kind, c.detail)
			assert.NotContains(t, failure.Stderr, c.gain)
			assert.Empty(t, signals)

			assert.Contains(t, unconfined(t, image, hello, request), c.gain, "the control")
			if name == "signal" {
				select {
				case <-signals:
				case <-time.After(time.Minute):
					t.Error("the control's signal never came")
				}
			}
		})
	}
}

func requireContained(t *testing.T, image []byte, kind confine.Kind, detail string) *confine.Failure {
	program := open(t, image, tight)
	d := program.New()
	if kind == confine.Hang {
		setPatience(d, brief)
	}
	said, err := handle(d, hello, request)
	failure := requireFailure(t, err, kind, detail)
	assert.Empty(t, said)
	assert.NotContains(t, children(t), pidOf(d))

	_, err = handle(d, &driver.Tick{})
	assert.Same(t, failure, err, "a failed driver stays failed")
	_, err = handle(program.New(), hello)
	assert.NoError(t, err, "the next driver is fresh")
	require.NoError(t, program.Close())
	assert.Empty(t, children(t))
	return failure
}

func TestBreakdownsAreTheDriversFailure(t *testing.T) {
	for _, c := range []struct {
		plan           string
		kind           confine.Kind
		detail, stderr string
	}{
		{"panic", confine.Crash, "status 2", "panic: the driver gives up"},
		{"exit", confine.Crash, "status 7", ""},
		{"hang-up", confine.Crash, "closed its stdout", ""},
		{"stop", confine.Hang, "slept", ""},
		{"huge-frame", confine.Flood, "2147483647 bytes", ""},
		{"garbage", confine.Protocol, "kind 0x63", ""},
		{"out-of-turn", confine.Protocol, "out of turn", ""},
	} {
		t.Run(c.plan, func(t *testing.T) {
			assert.Contains(t, requireContained(t, hostiletest.Executable(t, c.plan), c.kind, c.detail).Stderr, c.stderr)
		})
	}
}

func TestWhatRuntimesLookForIsMissing(t *testing.T) {
	image := hostiletest.Executable(t, "open /proc/self/maps")
	d := open(t, image, tight).New()
	_, err := handle(d, hello, request)
	require.NoError(t, err)
	assert.Contains(t, d.(confine.Driver).Stderr(), "no such file")
	assert.Contains(t, unconfined(t, image, hello, request), "[stack]", "the control")
}

// The tests above run as whoever runs them. Root then runs them again as nobody.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user; run as root to try both")
	}
	needLandlock(t)
	command := rerunTest(t, "TestAttacksAreContained|TestADriverHasNothing|TestNothingOutlivesAKilledHost")
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, 3, strings.Count(string(output), "\n--- PASS"), "%s", output)
	assert.NotContains(t, string(output), "SKIP")
}

func TestNothingOutlivesAKilledHost(t *testing.T) {
	if inOwnProcess(t) {
		// Asleep, it will not notice that its pipes have closed.
		d := open(t, hostiletest.Executable(t, "sleep"), tight).New().(confine.Driver)
		pids := children(t)
		go func() {
			for d.Stderr() == "" {
				time.Sleep(time.Millisecond)
			}
			fmt.Println("children", pids[0], pids[1])
		}()
		handle(d, hello, request)
		return
	}
	needLandlock(t)
	host := rerunTest(t, t.Name())
	stdout, err := host.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, host.Start())
	var pids [2]int
	for lines := bufio.NewScanner(stdout); pids[1] == 0 && lines.Scan(); {
		fmt.Sscanf(lines.Text(), "children %d %d", &pids[0], &pids[1])
	}
	alive := func(pid int) bool {
		fields := statFields(fmt.Sprintf("/proc/%d/stat", pid))
		return len(fields) > 0 && fields[0] != "Z"
	}
	assert.True(t, alive(pids[0]) && alive(pids[1]))
	require.NoError(t, host.Process.Kill())
	host.Wait()
	assert.Eventually(t, func() bool { return !alive(pids[0]) && !alive(pids[1]) }, 20*time.Second, time.Millisecond)
}
