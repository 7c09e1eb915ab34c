package image

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/testenv"
)

// pathVariable gives the image's path to a test that runs in a second process.
const pathVariable = "DOORBELL_TEST_IMAGE"

// noRaceDelay saves the second that the race detector waits at exit.
const noRaceDelay = "GORACE=atexit_sleep_ms=0"

// traced runs the test again under strace, which sees the named calls and injects a fault, if there is one.
// It returns the calls in the order in which they began. The second run opens the image and goes no further than child.
func traced(t *testing.T, path, calls, fault string, child func(*host)) (string, error) {
	if path := os.Getenv(pathVariable); path != "" {
		child(newHost(t, mustOpen(t, path, imageConfig)))
		t.SkipNow()
	}
	program, log := testenv.NeedProgram(t, "strace"), newPath(t)
	if output, err := exec.Command(program, "-o", log, "true").CombinedOutput(); err != nil {
		t.Skipf("strace may not trace here: %s", output)
	}
	arguments := []string{"-f", "-o", log, "-e", "trace=" + calls}
	if fault != "" {
		arguments = append(arguments, "-e", "inject="+fault)
	}
	command := exec.Command(program, append(arguments, os.Args[0], "-test.run=^"+t.Name()+"$")...)
	command.Env = append(os.Environ(), pathVariable+"="+path, noRaceDelay)
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^\d+ +(\w+)\(`).FindAllSubmatch(contents(t, log), -1) {
		names = append(names, string(match[1]))
	}
	return strings.Join(names, " "), err
}

func TestTheKernelIsAskedToSyncBeforeTheHostHears(t *testing.T) {
	calls, err := traced(t, newPath(t), "ftruncate,fsync,renameat2,pwritev,fallocate,fdatasync,getppid", "fdatasync:delay_enter=20ms", func(h *host) {
		for _, command := range []*nvme.Command{
			h.write(0, 0, 'a'), h.flush(1), withFUA(h.write(2, 1, 'b')), withFUA(h.command(3, nvme.OpWriteZeroes, 0)),
		} {
			h.succeed(command)
			syscall.Getppid() // marks the completion
		}
	})
	require.NoError(t, err)
	assert.Equal(t, "ftruncate fsync renameat2 fsync "+
		"pwritev getppid fdatasync getppid pwritev fdatasync getppid fallocate fdatasync getppid fdatasync", calls)
}

func TestAKillDuringCreationLeavesNothingThatIsRefused(t *testing.T) {
	for _, call := range []string{"ftruncate", "fsync", "renameat2", "fstatfs"} {
		path := newPath(t)
		calls, err := traced(t, path, call, call+":signal=KILL", func(*host) {})
		require.Error(t, err)
		// On a busy machine strace has listed the fatal call twice.
		require.Equal(t, []string{call}, slices.Compact(strings.Fields(calls)))
		mustOpen(t, path, imageConfig)
	}
}

func TestCreatesWhereRenameTakesNoFlags(t *testing.T) {
	calls, err := traced(t, newPath(t), "renameat2,linkat", "renameat2:error=EINVAL", func(*host) {})
	require.NoError(t, err)
	assert.Equal(t, "renameat2 linkat", calls)
}

func TestZeroesWhereHolesCannotBePunched(t *testing.T) {
	path := newPath(t)
	calls, err := traced(t, path, "fallocate", "fallocate:error=EOPNOTSUPP", func(h *host) {
		for _, lba := range []nvme.LBA{0, 1, 100, 201, 202, 203, 204} {
			h.succeed(h.write(0, lba, 'a'))
		}
		h.succeed(h.discard(0, nvme.Range{LBA: 1, Blocks: 201}), h.command(0, nvme.OpWriteZeroes, 203))
	})
	require.NoError(t, err)
	assert.Equal(t, "fallocate fallocate", calls)
	want := make([]byte, imagePages*page)
	for _, lba := range []int{0, 202, 204} {
		copy(want[lba*page:], filled('a'))
	}
	assert.True(t, bytes.Equal(want, contents(t, path)))
	assert.Less(t, allocatedBytes(t, path), int64(imagePages*page/2))
}

func TestTheKernelsErrorsReachTheHost(t *testing.T) {
	_, err := traced(t, newPath(t), "pwritev,fdatasync", "pwritev,fdatasync:error=ENOSPC", func(h *host) {
		assert.Equal(t, nvme.StatusCapacityExceeded, h.run(h.write(0, 0, 'a')))
		h.succeed(h.read(0, 0))
		assert.Equal(t, nvme.StatusWriteFault, h.run(h.flush(0)), "data may be lost, which making room does not mend")
		assert.Equal(t, nvme.StatusWriteFault, h.run(h.write(0, 0, 'a')))
		assert.ErrorIs(t, h.device.Close(), syscall.ENOSPC)
	})
	assert.NoError(t, err)
}

func TestAnotherProcessIsRefused(t *testing.T) {
	if path := os.Getenv(pathVariable); path != "" {
		_, err := Open(path, imageConfig)
		require.ErrorContains(t, err, "it is in use")
		return
	}
	path := newPath(t)
	mustOpen(t, path, imageConfig)
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), pathVariable+"="+path, noRaceDelay)
	output, err := command.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}
