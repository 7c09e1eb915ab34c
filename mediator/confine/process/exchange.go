//go:build linux && (amd64 || arm64)

package process

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
)

// errStdoutClosed is replaced by a better error once the driver's exit status is known.
var errStdoutClosed = errors.New("the driver's stdout has ended")

// exchange writes unsent, and reads into d.answer until scan finds the end of the answer. scan
// gets the bytes that it has not yet used, and bounds the answer's size. Meanwhile the driver's
// limits are checked, its held system calls are answered, and its stderr is kept. Nothing here
// blocks for longer than checkInterval.
func (d *instance) exchange(unsent []byte, scan func([]byte) (used int, ended bool, err error)) error {
	d.monitor.nextEvent()
	d.answer, d.lackedMemory = d.answer[:0], false
	fds := [...]unix.PollFd{
		{Fd: int32(d.stdout), Events: unix.POLLIN},
		{Fd: int32(d.stderr), Events: unix.POLLIN},
		{Fd: int32(d.listener), Events: unix.POLLIN},
		{Fd: int32(d.stdin), Events: unix.POLLOUT},
	}
	stdout, stderr, listener, stdin := &fds[0], &fds[1], &fds[2], &fds[3]
	silent := func() bool {
		again := fds
		count, _ := poll(again[:], 0)
		return count == 0
	}
	for scanned, printed := 0, 0; !d.closing.Load(); {
		if len(unsent) > 0 {
			count, _ := unix.Write(d.stdin, unsent) // A full pipe is the only way for it to fail.
			unsent = unsent[max(count, 0):]
		}
		if len(unsent) == 0 {
			stdin.Fd = -1
		}
		if _, err := poll(fds[:], d.monitor.untilDue()); err != nil {
			return unavailable("waiting for the driver: %v", err)
		}
		if stderr.Revents&unix.POLLIN != 0 {
			if printed += d.readStderr(); printed > link.MaxPrintedBytes {
				return link.PrintedTooMuch()
			}
		} else if stderr.Revents != 0 {
			stderr.Fd = -1
		}
		if listener.Revents&unix.POLLIN != 0 {
			if err := answerHeld(d.listener, d.supervisor.decide); err != nil {
				return err
			}
		} else if listener.Revents&unix.POLLHUP != 0 {
			listener.Fd = -1
		}
		if err := d.monitor.check(silent); err != nil {
			return err
		}
		if stdout.Revents == 0 {
			continue
		}
		if err := d.readStdout(); err != nil {
			return err
		}
		used, ended, err := scan(d.answer[scanned:])
		switch scanned += used; {
		case err != nil:
			return link.BadAnswer(err)
		case ended && (scanned < len(d.answer) || len(unsent) > 0):
			return link.Fail(confine.Protocol, "it spoke out of turn")
		case ended:
			return nil
		}
	}
	return errClosed
}

func (d *instance) readStdout() error {
	d.answer = slices.Grow(d.answer, 4096)
	count, err := retryOnEINTR(func() (int, error) { return unix.Read(d.stdout, d.answer[len(d.answer):cap(d.answer)]) })
	if err != nil || count == 0 {
		return errStdoutClosed
	}
	d.answer = d.answer[:len(d.answer)+count]
	return nil
}

// outOfMemoryMessages are what the runtimes of Go, Rust, C++ and C print when an allocation fails.
// The kernel does not tell the host of that.
var outOfMemoryMessages = []string{"out of memory", "annot allocate memory", "memory allocation of", "bad_alloc", "stack overflow"}

// readStderr moves some of what the driver has printed to the tail, and returns how much.
func (d *instance) readStderr() int {
	chunk := make([]byte, 16<<10)
	count, _ := unix.Read(d.stderr, chunk)
	chunk = chunk[:max(count, 0)]
	d.tail.Write(chunk)
	for _, message := range outOfMemoryMessages {
		d.lackedMemory = d.lackedMemory || bytes.Contains(chunk, []byte(message))
	}
	return len(chunk)
}
