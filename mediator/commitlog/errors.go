package commitlog

import (
	"errors"
	"fmt"
)

var (
	// ErrNotLog means that a file does not begin as a commit log does.
	ErrNotLog = errors.New("not a commit log")
	// ErrVersion means that a log is of a version that this package cannot read.
	ErrVersion = errors.New("unknown commit log version")
	// ErrLocked means that another mediator has the log open.
	ErrLocked = errors.New("commit log is in use")

	errNotRecovered = errors.New("commit log: Append before Recover")
	errClosed       = errors.New("commit log is closed")
)

// DamageError reports a fault in a log that is not a torn tail.
type DamageError struct {
	// Offset is where the first bad record begins, or 0 for the header. All
	// that comes before it verified. In a folder it counts from the start of the
	// segment that Summary.Segment names.
	Offset int64
	Reason string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("commit log damaged at offset %d: %s", e.Offset, e.Reason)
}
