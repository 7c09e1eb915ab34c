//go:build linux && (amd64 || arm64)

package process

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The trampoline's descriptors, and then a child's.
const (
	controlFD = 3
	imageFD   = 4

	reportFD   = 3
	listenerFD = 5
)

const (
	// ready is the trampoline's first message.
	ready = "ready"
	// handedOver is the message that comes with a child's listener.
	handedOver = "listener"
	// reserveBytes is address space beyond the memory limit. Go reserves over 1 GiB that it never uses.
	reserveBytes = 2 << 30
)

// runTrampoline forks a child for each request of the host's, until the host has gone.
// A request holds the memory limit, and passes the child's stdin, stdout, stderr and report
// socket. The reply is the child's id, or an error number with its sign changed.
//
// One trampoline serves all of a program's drivers, since starting Go costs more than all the rest.
func runTrampoline() int {
	runtime.LockOSThread()
	if err := serveHost(); err != io.EOF {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func serveHost() error {
	ruleset, err := denyAllRuleset()
	if err != nil {
		return err
	}
	filter := assemble(rules, hold)
	unix.CloseOnExec(imageFD)
	// A child must never run one of Go's signal handlers.
	var all unix.Sigset_t
	all.Val[0] = ^uint64(0)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil); err != nil {
		return err
	}
	for reply := []byte(ready); ; {
		if err := send(controlFD, reply); err != nil {
			return err
		}
		request, files, err := receive(controlFD)
		if err != nil {
			return err
		}
		if len(request) != 8 || len(files) != 4 {
			return fmt.Errorf("a request of %d bytes and %d descriptors", len(request), len(files))
		}
		var steps plan
		steps.confine([4]int(files), ruleset, filter, binary.NativeEndian.Uint64(request))
		pid, errno := fork(steps.calls, new(failedCall))
		steps.pinned.Unpin()
		closeAll(files...)
		reply = binary.NativeEndian.AppendUint64(nil, uint64(pid))
		if errno != 0 {
			reply = binary.NativeEndian.AppendUint64(nil, -uint64(errno))
		}
	}
}

// plan lists the system calls that a child makes between fork and exec, where no ordinary Go code
// may run.
type plan struct {
	calls  []call
	pinned runtime.Pinner
}

type call struct {
	number    uintptr
	arguments [6]uintptr
}

// failedCall is what a child reports when a call fails.
type failedCall struct {
	Number, Errno uint64
}

func (p *plan) add(number uintptr, arguments ...uintptr) {
	next := call{number: number}
	copy(next.arguments[:], arguments)
	p.calls = append(p.calls, next)
}

// pin returns the address of a value, which stays good until the plan is unpinned.
func pin[T any](p *plan, value *T) uintptr {
	p.pinned.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// confine adds the calls that turn a copy of the trampoline into a confined driver.
func (p *plan) confine(files [4]int, ruleset int, filter []unix.SockFilter, memoryBytes uint64) {
	p.add(unix.SYS_DUP3, uintptr(files[3]), reportFD, unix.O_CLOEXEC)
	for fd, file := range files[:3] {
		p.add(unix.SYS_DUP3, uintptr(file), uintptr(fd))
	}
	// The host may have died before this. Then nobody lets the exec below go on.
	p.add(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	// With no_new_privs, not even root gets its capabilities back at exec.
	p.add(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	p.add(unix.SYS_CAPSET, pin(p, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), pin(p, &[2]unix.CapUserData{}))
	p.add(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	p.add(unix.SYS_CLOSE_RANGE, imageFD+1, uintptr(allBits))

	p.limit(unix.RLIMIT_DATA, memoryBytes)
	p.limit(unix.RLIMIT_AS, memoryBytes+reserveBytes)
	p.limit(unix.RLIMIT_STACK, 8<<20)
	p.limit(unix.RLIMIT_NOFILE, 16)
	p.limit(unix.RLIMIT_SIGPENDING, 64)
	p.limit(unix.RLIMIT_FSIZE, 0)
	p.limit(unix.RLIMIT_MEMLOCK, 0)
	p.limit(unix.RLIMIT_CORE, 1) // Unlike 0, this also keeps a core from being piped to a program.

	p.add(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		pin(p, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}))
	rights, text := unix.UnixRights(listenerFD), []byte(handedOver)
	p.add(unix.SYS_SENDMSG, reportFD, pin(p, &unix.Msghdr{
		Iov: &unix.Iovec{Base: &text[0], Len: uint64(len(text))}, Iovlen: 1,
		Control: &rights[0], Controllen: uint64(len(rights)),
	}))
	p.add(unix.SYS_CLOSE, listenerFD)

	p.add(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(p, new(uint64)), 0, 8)
	name := []byte("driver\x00")
	p.add(unix.SYS_EXECVEAT, imageFD, pin(p, new(byte)), pin(p, &[2]*byte{&name[0]}), pin(p, &[1]*byte{}), unix.AT_EMPTY_PATH)
}

// limit never raises a limit, which takes privilege.
func (p *plan) limit(resource int, value uint64) {
	now := unix.Rlimit{Max: value}
	_ = unix.Getrlimit(resource, &now) // If this fails, so will the call that matters.
	value = min(value, now.Max)
	p.add(unix.SYS_PRLIMIT64, 0, uintptr(resource), pin(p, &unix.Rlimit{Cur: value, Max: value}))
}

// fork makes a child of the host's, which makes the calls and stops at the first that fails.
// The child has one thread and no working runtime: it must not allocate, or grow its stack.
//
//go:nosplit
//go:norace
//go:nocheckptr
func fork(calls []call, failed *failedCall) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 {
		return pid, errno
	}
	for i := 0; i < len(calls) && errno == 0; i++ {
		a := &calls[i].arguments
		_, _, errno = syscall.RawSyscall6(calls[i].number, a[0], a[1], a[2], a[3], a[4], a[5])
		failed.Number, failed.Errno = uint64(calls[i].number), uint64(errno)
	}
	syscall.RawSyscall6(unix.SYS_WRITE, reportFD, uintptr(unsafe.Pointer(failed)), unsafe.Sizeof(*failed), 0, 0, 0)
	for {
		syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}
