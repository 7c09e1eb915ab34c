//go:build linux && (amd64 || arm64)

package process

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/mediator/confine/internal/link"
)

// launcher is the host's end of a trampoline, for one goroutine at a time.
type launcher struct {
	trampoline *exec.Cmd
	control    int
	stderr     link.Tail
	// release ends the thread that is the parent of the trampoline and of every driver.
	release chan struct{}
}

func trampolinePath(config Config) (string, error) {
	if config.Doorbell == "" {
		if !canBeTrampoline.Load() {
			return "", errors.New("to confine an executable, call process.Trampoline first in main, or name an installed doorbell in process.Config")
		}
		return "/proc/self/exe", nil
	}
	path, err := exec.LookPath(config.Doorbell)
	if err != nil {
		return "", unavailable("finding the trampoline: %v", err)
	}
	return filepath.Abs(path)
}

func newLauncher(image []byte, config Config) (*launcher, error) {
	path, err := trampolinePath(config)
	if err != nil {
		return nil, err
	}
	sealed, err := seal(image)
	if err != nil {
		return nil, err
	}
	defer sealed.Close()
	sockets, err := socketPair()
	if err != nil {
		return nil, unavailable("starting the trampoline: %v", err)
	}
	theirs := os.NewFile(uintptr(sockets[1]), "control")
	l := &launcher{control: sockets[0], release: make(chan struct{})}
	l.trampoline = &exec.Cmd{
		Path: path, Args: []string{"doorbell", trampolineArgument}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		Stderr: &l.stderr, ExtraFiles: []*os.File{theirs, sealed}, WaitDelay: time.Second,
		// In a session of their own, drivers have no terminal, and no Ctrl-C makes one seem to crash.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	}
	started := make(chan error)
	go func() {
		// The kernel kills the children when this thread ends, so it must run nothing else.
		runtime.LockOSThread()
		started <- l.trampoline.Start()
		<-l.release
	}()
	err = <-started
	theirs.Close()
	if err != nil {
		l.close()
		return nil, unavailable("starting the trampoline: %v", err)
	}
	if first, _, _ := receiveInTime(l.control); string(first) != ready {
		l.close()
		said, _, _ := strings.Cut(l.stderr.String(), "\n")
		if config.Doorbell != "" {
			return nil, unavailable("%s is no trampoline of this version, or cannot be one here; it said %q", path, said)
		}
		return nil, unavailable("the trampoline did not start: %s", said)
	}
	return l, nil
}

func (l *launcher) close() {
	if l.trampoline.Process != nil {
		l.trampoline.Process.Kill()
		l.trampoline.Wait()
	}
	unix.Close(l.control)
	close(l.release)
}

// fork has the trampoline make a child of ours, with these as its first four descriptors.
func (l *launcher) fork(files [4]int, memoryBytes int64) (*os.Process, error) {
	err := send(l.control, binary.NativeEndian.AppendUint64(nil, uint64(memoryBytes)), files[:]...)
	var reply []byte
	if err == nil {
		reply, _, err = receiveInTime(l.control)
	}
	if err != nil || len(reply) != 8 {
		// A late reply must not be taken for the next request's.
		unix.Shutdown(l.control, unix.SHUT_RDWR)
		return nil, unavailable("the trampoline has stopped: %v", err)
	}
	pid := int(binary.NativeEndian.Uint64(reply))
	if pid <= 0 {
		return nil, unavailable("fork: %v", unix.Errno(-pid))
	}
	return os.FindProcess(pid)
}

// takeListener returns the descriptor on which a new child's held calls arrive.
func takeListener(report int) (int, error) {
	message, files, err := receiveInTime(report)
	if err != nil {
		return 0, unavailable("starting the driver: %v", err)
	}
	if string(message) != handedOver || len(files) != 1 {
		closeAll(files...)
		return 0, childError(message)
	}
	return files[0], nil
}

// permitExec lets through a child's first held call, which is the trampoline's own exec.
func permitExec(listener, report int) error {
	err := waitReadable(listener)
	if err == nil {
		err = answerHeld(listener, func(held heldCall) (unix.Errno, error) {
			if held.Number != unix.SYS_EXECVEAT {
				return 0, errors.New("the first call is not the exec")
			}
			return 0, nil
		})
	}
	if err != nil {
		return unavailable("starting the driver: %v", err)
	}
	switch message, _, err := receiveInTime(report); err {
	case io.EOF:
		return nil
	case nil:
		return childError(message)
	default:
		return unavailable("starting the driver: %v", err)
	}
}

func childError(message []byte) error {
	var failed failedCall
	if _, err := binary.Decode(message, binary.NativeEndian, &failed); err != nil {
		return unavailable("the trampoline's child said %q", message)
	}
	switch errno := unix.Errno(failed.Errno); {
	case failed.Number == unix.SYS_EXECVEAT && (errno == unix.ENOEXEC || errno == unix.EINVAL):
		return errors.New("the kernel cannot load the executable: " + errno.Error())
	case failed.Number == unix.SYS_SECCOMP && errno == unix.EBUSY:
		return unavailable("seccomp allows one listener, and the container or sandbox that we run in has it")
	default:
		return unavailable("%s: %v", native.SyscallNumbers[int(failed.Number)], errno)
	}
}
