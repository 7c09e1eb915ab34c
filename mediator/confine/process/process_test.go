//go:build linux && (amd64 || arm64)

package process

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

func honest(t testing.TB) []byte { return hostiletest.Executable(t, "none") }

func descriptors(t *testing.T, pid int) (targets []string) {
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

func TestADriverHasNothing(t *testing.T) {
	// A shell can leave us a descriptor like this, which exec does not close.
	inherited, err := unix.Open(t.TempDir(), unix.O_RDONLY, 0)
	require.NoError(t, err)
	defer unix.Close(inherited)
	high, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer unix.Close(high)

	pid := pidOf(open(t, honest(t), tight).New())
	read := func(name string) string {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		require.NoError(t, err)
		return string(content)
	}
	assert.Empty(t, read("environ"))
	assert.Equal(t, "driver\x00", read("cmdline"))
	assert.Regexp(t, `^\[pipe:\S+ pipe:\S+ pipe:\S+\]$`, fmt.Sprint(descriptors(t, pid)))
	for _, line := range []string{`CapPrm:\s0+`, `CapEff:\s0+`, `CapAmb:\s0+`, `NoNewPrivs:\s1`, `Seccomp:\s2`} {
		assert.Regexp(t, `(?m)^`+line+`$`, read("status"))
	}
	for _, line := range []string{`data size +100663296 +100663296`, `address space +2248146944 +2248146944`, `file size +0 +0`, `open files +16 +16`} {
		assert.Regexp(t, "Max "+line, read("limits"))
	}
}

// The filter hides Landlock's work, so this gives the ruleset to one thread of the test.
func TestLandlockAloneDeniesFiles(t *testing.T) {
	needLandlock(t)
	path := writeProgram(t, t.TempDir(), "mine", nil)
	ruleset, err := denyAllRuleset()
	require.NoError(t, err)
	defer unix.Close(ruleset)
	var thread sync.WaitGroup
	var try func()
	try = func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // The first thread never ends, and would stay restricted.
			defer runtime.UnlockOSThread()
			var other sync.WaitGroup
			other.Go(try)
			other.Wait()
			return
		}
		_, err := os.ReadFile(path)
		assert.NoError(t, err, "the control")
		assert.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0)
		assert.Zero(t, errno)
		_, err = os.ReadFile(path)
		assert.ErrorIs(t, err, unix.EACCES)
		assert.ErrorIs(t, os.Remove(path), unix.EACCES)
		assert.ErrorIs(t, os.Mkdir(path+"2", 0o777), unix.EACCES)
	}
	thread.Go(try)
	thread.Wait()
}

// A filter of the test's own stands for a kernel that lacks one call.
func TestAKernelThatCannotConfineRunsNothing(t *testing.T) {
	for call, want := range map[string]string{
		"landlock_create_ruleset": "offers no Landlock", "landlock_restrict_self": "landlock_restrict_self",
		"seccomp": "seccomp", "capset": "capset", "close_range": "close_range", "memfd_create": "in memory",
	} {
		t.Run(call, func(t *testing.T) {
			if !inOwnProcess(t) {
				needLandlock(t)
				command := rerunTest(t, "TestAKernelThatCannotConfineRunsNothing")
				command.Args[len(command.Args)-1] += "/^" + call + "$"
				output, err := command.CombinedOutput()
				require.NoError(t, err, "%s", output)
				assert.Contains(t, string(output), "refused: ")
				return
			}
			filter := assemble([]rule{{calls: call, action: failWith | uint32(unix.ENOSYS)}}, allow)
			runtime.LockOSThread()
			require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
			_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
				uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
			require.Zero(t, errno)

			_, err := Load(honest(t), Config{})
			require.ErrorIs(t, err, confine.ErrUnavailable)
			assert.ErrorContains(t, err, want)
			assert.Empty(t, children(t))
			fmt.Println("refused:", err)
		})
	}
}

func TestAProgramNeedsATrampoline(t *testing.T) {
	canBeTrampoline.Store(false)
	defer canBeTrampoline.Store(true)
	_, err := Load(honest(t), Config{})
	assert.ErrorContains(t, err, "call process.Trampoline first in main")

	self, err := os.Executable()
	require.NoError(t, err)
	said, err := handle(open(t, honest(t), Config{Doorbell: self}).New(), hello, request)
	require.NoError(t, err)
	assert.Equal(t, heard{7}, said)

	_, err = Load(honest(t), Config{Doorbell: testenv.NeedProgram(t, "false")})
	assert.ErrorContains(t, err, "is no trampoline")
	_, err = Load(honest(t), Config{Doorbell: filepath.Join(t.TempDir(), "missing")})
	assert.ErrorIs(t, err, confine.ErrUnavailable)
}

func TestWhatRunsIsWhatWasOpened(t *testing.T) {
	needLandlock(t)
	folder := t.TempDir()
	program, err := Open(writeProgram(t, folder, "driver", honest(t)), Config{})
	require.NoError(t, err)
	defer program.Close()
	writeProgram(t, folder, "driver", hostiletest.Executable(t, "exit"))
	_, err = handle(program.New(), hello, request)
	assert.NoError(t, err)
}

func TestManyDriversLeaveNothing(t *testing.T) {
	image := honest(t)
	before := len(descriptors(t, os.Getpid()))
	program := open(t, image, Config{})
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			runtime.LockOSThread() // The thread ends with the goroutine, and must take no driver with it.
			for i := range 10 {
				d := program.New().(confine.Driver)
				said, err := handle(d, hello, request)
				assert.NoError(t, err)
				assert.Equal(t, heard{7}, said)
				if i > 0 {
					assert.NoError(t, d.Close())
					assert.NoError(t, d.Close())
				}
			}
		})
	}
	workers.Wait()
	assert.Len(t, children(t), 1+4)
	require.NoError(t, program.Close())
	require.NoError(t, program.Close())
	assert.Empty(t, children(t))
	assert.LessOrEqual(t, len(descriptors(t, os.Getpid())), before)
	_, err := handle(program.New(), hello)
	assert.ErrorIs(t, err, errClosed)
}

func TestCloseEndsADriverThatIsWaitedFor(t *testing.T) {
	program := open(t, hostiletest.Executable(t, "sleep"), tight)
	d := program.New().(confine.Driver)
	ended := make(chan error)
	go func() {
		_, err := handle(d, hello, request)
		ended <- err
	}()
	require.Eventually(t, func() bool { return d.Stderr() != "" }, time.Minute, time.Millisecond)
	require.NoError(t, program.Close())
	assert.ErrorIs(t, <-ended, errClosed)
	assert.Equal(t, "going to sleep\n", d.Stderr())
}

func TestTheMachinesTroubleIsNotTheDrivers(t *testing.T) {
	p := open(t, honest(t), Config{}).(*program)
	require.NoError(t, p.launcher.trampoline.Process.Kill())
	p.launcher.trampoline.Wait()
	_, err := handle(p.New(), hello)
	assert.ErrorIs(t, err, confine.ErrUnavailable)
}

func TestManySlowAnswersAreAHang(t *testing.T) {
	d := open(t, hostiletest.Executable(t, "dawdle 4"), tight).New()
	setPatience(d, 3*brief)
	_, err := handle(d, slices.Concat([]driver.Event{hello, request}, slices.Repeat([]driver.Event{&driver.Tick{}}, 1000))...)
	requireFailure(t, err, confine.Hang, "slept")
}

func TestADriverIsWatchedBetweenEvents(t *testing.T) {
	for attack, kind := range map[string]confine.Kind{"spin": confine.Hang, "frozen-memory": confine.Memory, "socket": confine.Escape} {
		t.Run(attack, func(t *testing.T) {
			d := open(t, hostiletest.Executable(t, "later "+attack), tight).New()
			// On a loaded machine the attack may come before the answer.
			_, _ = handle(d, hello, request)
			if kind == confine.Hang {
				setPatience(d, 100*time.Millisecond)
			}
			require.Eventually(t, func() bool { return !slices.Contains(children(t), pidOf(d)) }, 30*time.Second, 50*time.Millisecond)
			_, err := handle(d, &driver.Tick{})
			requireFailure(t, err, kind, "")
		})
	}
}

func TestAQuietDriverIsLeftAlone(t *testing.T) {
	d := open(t, honest(t), tight).New()
	time.Sleep(3 * idleInterval)
	said, err := handle(d, hello, request)
	require.NoError(t, err)
	require.Equal(t, heard{request.Request}, said)
}

func TestIdleTimeIsNoHang(t *testing.T) {
	d := open(t, honest(t), Config{}).New()
	setPatience(d, 3*brief)
	time.Sleep(5 * brief)
	_, err := handle(d, hello, request)
	assert.NoError(t, err)
}

// The watch is given a driver that always wants a processor, and gets almost none of one.
func TestWaitingForAProcessorIsNoSleep(t *testing.T) {
	d := open(t, hostiletest.Executable(t, "spin"), tight).New().(*instance)
	_, err := handle(d, hello)
	require.NoError(t, err)
	_, err = unix.Write(d.stdin, driver.AppendEvent(nil, request))
	require.NoError(t, err)
	for range 100 {
		if count, _ := poll([]unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}}, time.Millisecond); count > 0 {
			require.NoError(t, answerHeld(d.listener, d.supervisor.decide))
		}
	}
	w := monitor{pid: d.process.Pid, config: Config{MemoryBytes: 1 << 30, Patience: 20 * checkInterval}}
	w.used, _ = processorTime(w.pid)
	for range 100 { // As if a whole second went by.
		w.checked, w.debt = time.Time{}, 0
		require.NoError(t, w.check(func() bool { return true }))
	}
}

func BenchmarkStart(b *testing.B) { benchmarkStart(b, honest(b)) }

func benchmarkStart(b *testing.B, image []byte) {
	program := open(b, image, Config{})
	for b.Loop() {
		d := program.New().(confine.Driver)
		d.Handle(hello, discardMessages{})
		d.Close()
	}
}

func BenchmarkEvent(b *testing.B) {
	d, tick := open(b, honest(b), Config{}).New(), &driver.Tick{}
	d.Handle(hello, discardMessages{})
	for b.Loop() {
		d.Handle(tick, discardMessages{})
	}
}
