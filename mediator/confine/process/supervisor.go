//go:build linux && (amd64 || arm64)

package process

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
)

// heldCall is struct seccomp_notif: a system call that no rule matched, and that waits for our
// answer.
type heldCall struct {
	ID            uint64
	Thread, Flags uint32
	Number        int32
	Arch          uint32
	Address       uint64
	Arguments     [6]uint64
}

// heldAnswer is struct seccomp_notif_resp.
type heldAnswer struct {
	ID    uint64
	Value int64
	Error int32
	Flags uint32
}

// answerHeld takes one held call, and fails it with the number that decide gives, or lets
// it go on if that is zero. If decide gives an error, the call stays held.
func answerHeld(listener int, decide func(heldCall) (unix.Errno, error)) error {
	var held heldCall
	err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&held))
	if err == nil {
		errno, refusal := decide(held)
		if refusal != nil {
			return refusal
		}
		answer := heldAnswer{ID: held.ID, Error: -int32(errno)}
		if errno == 0 {
			answer.Flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
	}
	if err != nil && err != unix.ENOENT { // ENOENT: a signal interrupted the call, which did nothing.
		return unavailable("answering a held system call: %v", err)
	}
	return nil
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

const (
	threadFlags         = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD
	optionalThreadFlags = unix.CLONE_SYSVSEM | unix.CLONE_SETTLS | unix.CLONE_PARENT_SETTID | unix.CLONE_CHILD_SETTID | unix.CLONE_CHILD_CLEARTID | unix.CLONE_DETACHED
)

// supervisor decides on the held calls of one driver.
type supervisor struct {
	pid                     int
	threadsMade, maxThreads int
}

// decide allows a call only on the evidence of its registers, which the driver cannot change
// meanwhile. A path in the driver's memory, which it can change, only selects between two ways of
// refusing.
func (s *supervisor) decide(held heldCall) (unix.Errno, error) {
	name, known := native.SyscallNumbers[int(held.Number)]
	if held.Arch != uint32(native.ID) || !known {
		return escape("it made system call %#x of architecture %#x, which is unknown here", held.Number, held.Arch)
	}
	first := held.Arguments[0]
	switch name {
	case "clone", "fork", "vfork":
		if name != "clone" || first&^optionalThreadFlags != threadFlags {
			return escape("it tried to start a process (%s)", name)
		}
		// RLIMIT_NPROC would count all of the user's threads, and none of root's.
		if s.threadsMade++; s.threadsMade >= s.maxThreads && len(threads(s.pid)) >= s.maxThreads {
			return 0, link.Fail(confine.Memory, "it wanted more than %d threads", s.maxThreads)
		}
		return 0, nil
	case "kill", "tkill", "tgkill":
		// Another thread of the driver's might end, and its id become anyone's.
		if first == uint64(s.pid) || name == "tkill" && first == uint64(held.Thread) {
			return 0, nil
		}
		return escape("it tried to signal another process (%s)", name)
	case "execve", "execveat":
		return escape("it tried to run a program (%s)", name)
	case "prlimit64":
		if first == 0 && held.Arguments[2] == 0 {
			return unix.ENOSYS, nil
		}
	case "open", "stat", "lstat", "access", "readlink":
		return refusePath(name, readString(held.Thread, first))
	case "openat", "newfstatat", "fstatat", "statx", "faccessat", "faccessat2", "readlinkat":
		return refusePath(name, readString(held.Thread, held.Arguments[1]))
	}
	return escape("it made a forbidden system call (%s)", name)
}

func escape(format string, args ...any) (unix.Errno, error) {
	return 0, link.Fail(confine.Escape, format, args...)
}

// runtimeProbes are prefixes of the paths that language runtimes try to read on their own. Those
// get an error, and do not count as an escape.
var runtimeProbes = []string{
	"/proc/self/auxv", "/proc/self/cgroup", "/proc/self/exe", "/proc/self/maps", "/proc/self/mountinfo",
	"/proc/stat", "/proc/meminfo", "/proc/sys/vm/overcommit_memory",
	"/sys/kernel/mm/", "/sys/devices/system/cpu", "/sys/fs/cgroup",
	"/etc/localtime", "/etc/zoneinfo/", "/usr/share/zoneinfo/",
}

func refusePath(call, name string) (unix.Errno, error) {
	clean := path.Clean(name)
	if name == "" || slices.ContainsFunc(runtimeProbes, func(probe string) bool { return strings.HasPrefix(clean, probe) }) {
		return unix.ENOENT, nil
	}
	return escape("it tried to reach the file %+q (%s)", name, call)
}

// readString returns the start of a string in a driver's memory, or "" if it cannot be read.
func readString(thread uint32, address uint64) string {
	text := make([]byte, 256)
	// The kernel reads each piece whole or not at all, so split the read where a page may end.
	before := min(len(text), int(4096-address%4096))
	count, _ := unix.ProcessVMReadv(int(thread), []unix.Iovec{{Base: &text[0], Len: uint64(len(text))}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: before}, {Base: uintptr(address) + uintptr(before), Len: len(text) - before}}, 0)
	text, _, _ = bytes.Cut(text[:max(count, 0)], []byte{0})
	return string(text)
}
