//go:build linux && (amd64 || arm64)

package process

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// native has the names and numbers of this architecture's system calls.
var native = map[string]*arch.Info{"amd64": arch.X86_64, "arm64": arch.AARCH64}[runtime.GOARCH]

// A rule gives an action to some system calls: always, or when the masked low half of an argument
// has one of some values. A name that this architecture lacks is skipped.
type rule struct {
	calls    string
	action   uint32
	argument uint32
	mask     uint32
	values   []uint32
}

const (
	allow    = unix.SECCOMP_RET_ALLOW
	hold     = unix.SECCOMP_RET_USER_NOTIF
	failWith = unix.SECCOMP_RET_ERRNO
	allBits  = ^uint32(0)
)

// rules are tried in order. A call that none matches is held, for the [supervisor] to decide on.
var rules = []rule{
	{calls: "read write readv writev close lseek fstat dup dup2 dup3", action: allow},
	{calls: "poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2", action: allow},
	{calls: "brk munmap mremap mprotect", action: allow},
	{calls: "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend sigaltstack restart_syscall", action: allow},
	{calls: "nanosleep clock_nanosleep pause sched_yield clock_gettime clock_getres gettimeofday time times getrusage", action: allow},
	{calls: "arch_prctl set_tid_address set_robust_list exit exit_group", action: allow},
	{calls: "getpid gettid getppid getuid geteuid getgid getegid getrandom uname", action: allow},

	// Wait, wake and requeue, but nothing that inherits priority.
	{calls: "futex", action: allow, argument: 1, mask: 0x7f, values: []uint32{0, 1, 3, 4, 5, 9, 10}},
	// Not F_SETOWN, which aims signals at another process.
	{calls: "fcntl", action: allow, argument: 1, mask: allBits, values: []uint32{unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL, unix.F_DUPFD, unix.F_DUPFD_CLOEXEC}},
	// RLIMIT_DATA counts no other kind of mapping.
	{calls: "mmap", action: allow, argument: 3, mask: unix.MAP_TYPE | unix.MAP_ANONYMOUS | unix.MAP_GROWSDOWN | unix.MAP_HUGETLB | unix.MAP_LOCKED, values: []uint32{unix.MAP_PRIVATE | unix.MAP_ANONYMOUS}},
	{calls: "madvise", action: allow, argument: 2, mask: allBits, values: []uint32{unix.MADV_DONTNEED, unix.MADV_FREE}},
	// For handing over the listener. That socket closes at exec, and no other can be made.
	{calls: "sendmsg", action: allow, argument: 0, mask: allBits, values: []uint32{reportFD}},

	// Runtimes try these, and cope if they fail. Without sched_getaffinity, Go uses one processor.
	{calls: "clone3 rseq futex membarrier sched_getaffinity getcpu getrlimit sysinfo getcwd", action: failWith | uint32(unix.ENOSYS)},
	{calls: "prctl", action: failWith | uint32(unix.EINVAL), argument: 0, mask: allBits, values: []uint32{unix.PR_SET_VMA, unix.PR_SET_NAME, unix.PR_GET_NAME}},
	{calls: "madvise", action: failWith | uint32(unix.EINVAL)},
	{calls: "mmap", action: failWith | uint32(unix.ENOMEM)},
	{calls: "ioctl", action: failWith | uint32(unix.ENOTTY)},
}

// The offsets of struct seccomp_data.
const (
	numberAt    = 0
	archAt      = 4
	argumentsAt = 16
)

type code = []unix.SockFilter

func loadWord(at uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: at}
}

// branch skips one count of instructions if its test holds, and another if not.
func branch(test uint16, value uint32, ifSo, ifNot int) unix.SockFilter {
	if max(ifSo, ifNot) > math.MaxUint8 {
		panic("process: the filter has outgrown its jumps")
	}
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifSo), Jf: uint8(ifNot)}
}

func returnAction(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// assemble returns a seccomp filter, with an action for calls that no rule matches. Those include
// the calls of other architectures, and those of x32, whose numbers are higher.
func assemble(rules []rule, otherwise uint32) code {
	cases := map[int]code{}
	for _, r := range rules {
		then := code{returnAction(r.action)}
		if r.values != nil {
			then = code{loadWord(argumentsAt + 8*r.argument), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: r.mask}}
			for _, value := range r.values {
				then = append(then, branch(unix.BPF_JEQ, value, 0, 1), returnAction(r.action))
			}
		}
		for name := range strings.FieldsSeq(r.calls) {
			if number, exists := native.SyscallNames[name]; exists {
				cases[number] = append(cases[number], then...)
			}
		}
	}
	// The kernel tries a new filter on every number. Groups make that, and so a driver's start, quicker.
	var body code
	for numbers := range slices.Chunk(slices.Sorted(maps.Keys(cases)), 8) {
		var group code
		for _, number := range numbers {
			then := cases[number]
			if len(then) > 1 {
				then = append(then, returnAction(otherwise))
			}
			group = append(append(group, branch(unix.BPF_JEQ, uint32(number), 0, len(then))), then...)
		}
		group = append(group, returnAction(otherwise))
		body = append(append(body, branch(unix.BPF_JGT, uint32(slices.Max(numbers)), len(group), 0)), group...)
	}
	start := code{loadWord(archAt), branch(unix.BPF_JEQ, uint32(native.ID), 1, 0), returnAction(otherwise), loadWord(numberAt)}
	return slices.Concat(start, body, code{returnAction(otherwise)})
}
