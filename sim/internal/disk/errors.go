package disk

import (
	"io"
	"syscall"
)

// Failure is an error of the operating system's. It passes for any that a caller might single
// out to retry, to ignore or to take for the end of a file, since the trusted base may do that with none.
type Failure string

func (f Failure) Error() string { return string(f) }

// Is implements the protocol of errors.Is.
func (f Failure) Is(target error) bool {
	_, isErrno := target.(syscall.Errno)
	return isErrno || target == io.ErrShortWrite || target == io.ErrUnexpectedEOF
}

const (
	errFull Failure = "no space left on device"
	errIO   Failure = "input/output error"
)
