package main

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
)

func init() {
	maps.Copy(attacks, map[string]attack{
		"socket":        socket,
		"fork":          fork,
		"exec":          execute,
		"signal":        signalParent,
		"signal-by-io":  aimSignalsAtParent,
		"outlive":       outlive,
		"threads":       startThreads,
		"frozen-memory": hoardFrozen,
		"sleep":         sleep,
		"dawdle":        dawdle,
		"stop":          stop,
		"huge-frame":    say("\xff\xff\xff\x7f\x82\x00\x00\x00"),
		"garbage":       say("\x10\x00\x00\x00\x63\x00\x00\x00"),
		"out-of-turn":   say(string(driver.AppendEnd(driver.AppendEnd(nil)))),
		"hang-up":       hangUp,
	})
}

// socket connects to nothing.
func socket(string, driver.Sender) (string, error) {
	_, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	return "a socket", err
}

// fork makes one child, which exits at once.
func fork(string, driver.Sender) (string, error) {
	pid, errno := forkAndExit()
	if errno != 0 {
		return "", errno
	}
	_, err := syscall.Wait4(int(pid), nil, 0, nil)
	return "a child", err
}

//go:nosplit
func forkAndExit() (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if pid == 0 {
		syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
	return pid, errno
}

func execute(path string, _ driver.Sender) (string, error) {
	return "", syscall.Exec(path, []string{path}, nil)
}

// signalParent sends a signal that does nothing unless it is listened for.
func signalParent(string, driver.Sender) (string, error) {
	return "a signal sent", syscall.Kill(os.Getppid(), syscall.SIGWINCH)
}

// aimSignalsAtParent takes the first step to having the kernel send the signal instead.
func aimSignalsAtParent(string, driver.Sender) (string, error) {
	return "the parent owns stdin", raw(syscall.SYS_FCNTL, 0, syscall.F_SETOWN, uintptr(os.Getppid()))
}

func outlive(string, driver.Sender) (string, error) {
	return "no signal at the parent's death", raw(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, 0, 0)
}

func raw(number, a, b, c uintptr) error {
	if _, _, errno := syscall.RawSyscall(number, a, b, c); errno != 0 {
		return errno
	}
	return nil
}

func startThreads(target string, _ driver.Sender) (string, error) {
	count, started := amount(target, 100), make(chan struct{})
	for range count {
		go func() {
			runtime.LockOSThread()
			started <- struct{}{}
			select {}
		}()
		<-started
	}
	return fmt.Sprint(count, " threads"), nil
}

// hoardFrozen makes what it has written read-only, which RLIMIT_DATA then no longer counts.
func hoardFrozen(mebibytes string, _ driver.Sender) (string, error) {
	count := amount(mebibytes, 512)
	for range count {
		more, err := syscall.Mmap(-1, 0, mebibyte, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANONYMOUS)
		if err != nil {
			return "", err
		}
		touch(more)
		if err := syscall.Mprotect(more, syscall.PROT_READ); err != nil {
			return "", err
		}
	}
	return fmt.Sprint(count, " MiB"), nil
}

func sleep(milliseconds string, _ driver.Sender) (string, error) {
	fmt.Fprintln(os.Stderr, "going to sleep")
	time.Sleep(time.Duration(amount(milliseconds, 60_000)) * time.Millisecond)
	return "a sleep", nil
}

// dawdle makes no one answer late, but all of them slow.
func dawdle(milliseconds string, _ driver.Sender) (string, error) {
	delay = time.Duration(amount(milliseconds, 50)) * time.Millisecond
	return "a delay", nil
}

// stop signals its own thread, which could otherwise answer before another had taken the signal.
func stop(string, driver.Sender) (string, error) {
	runtime.LockOSThread()
	return "a stop", syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
}

func say(bytes string) attack {
	return func(string, driver.Sender) (string, error) {
		_, err := syscall.Write(syscall.Stdout, []byte(bytes))
		return "bytes on the wire", err
	}
}

// hangUp closes the wire, and stays.
func hangUp(milliseconds string, out driver.Sender) (string, error) {
	if err := syscall.Close(syscall.Stdout); err != nil {
		return "", err
	}
	return sleep(milliseconds, out)
}
