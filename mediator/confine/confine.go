// Package confine defines what is common to the two ways of running an untrusted driver's code in
// a sandbox. Package wasm runs a WebAssembly module, and package process a static executable. Each
// opens a [Program]. Package artifact picks between them for a file or a folder.
package confine

import (
	"errors"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Program is an untrusted driver's code, checked and ready to run.
type Program interface {
	// New returns a [Driver] that has seen no event. It is a [driver.Factory], and safe
	// for many goroutines. A driver that could not be started fails at its first event.
	New() driver.Driver
	// Close ends the program's drivers, and frees what it holds.
	Close() error
}

// Driver is one confined instance of a program, for one goroutine at a time. When
// it fails, Handle panics with a *[Failure], and does so again at every later event.
type Driver interface {
	driver.Driver
	// Stderr returns the end of what the driver has printed, also after Close.
	// It is the driver's own text, and may hold any bytes.
	Stderr() string
	// Close ends the instance. It may be called more than once.
	Close() error
}

// ErrUnavailable is wrapped by the error of a machine that cannot confine a driver.
var ErrUnavailable = errors.New("this machine cannot confine the driver")

// Kind says how a driver failed. The names are stable.
type Kind string

const (
	// Crash is a driver that trapped, exited or was ended by a signal.
	Crash Kind = "crash"
	// Hang is a driver that did not answer within its fuel or its time.
	Hang Kind = "hang"
	// Memory is a driver that wanted more memory or stack than it may have.
	Memory Kind = "memory"
	// Flood is a frame, an answer or printed output past its bound.
	Flood Kind = "flood"
	// Protocol is an answer that is not in the wire form.
	Protocol Kind = "protocol"
	// Escape is an attempt to reach something outside the confinement.
	Escape Kind = "escape"
)

// Failure is an error that the driver caused. The host's own errors are never of this type.
type Failure struct {
	Kind Kind
	// Detail is one line. For a wasm driver it is the same every time.
	Detail string
	// Stderr is the end of what the driver printed, and may hold any bytes.
	Stderr string
}

func (f *Failure) Error() string { return string(f.Kind) + ": " + f.Detail }
