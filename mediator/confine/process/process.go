// Package process runs a static executable as a confined driver, on Linux for amd64 and arm64.
//
// The driver has its three pipes, an empty environment and no privilege. A seccomp filter allows
// it little more than computing, Landlock denies it every file as a second defence, and resource
// limits bound the rest. If the kernel lacks any of these, nothing is run.
//
// Go cannot run code between fork and exec, so drivers are started by a helper process, the
// trampoline. It is this same program, if main begins with [Trampoline], or else the doorbell
// command that [Config] names.
//
// # How it works
//
// The trampoline (trampoline.go) forks a child, which confines itself and executes the driver from
// a sealed copy in memory. A system call that the filter (filter.go) has no rule for is held by
// the kernel, and the host decides on it (supervisor.go). The host samples the driver's processor
// time and resident memory every 10 ms during an event (monitor.go), and every 100 ms between
// events (idle.go). A driver that fails between events is killed then, and the next event reports
// it.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/regular"
)

// Config bounds each driver. The zero value has the defaults.
type Config struct {
	// Doorbell is the path or name of an installed doorbell command, to be the
	// trampoline of a program that does not call [Trampoline].
	Doorbell string
	// MemoryBytes bounds a driver's data and its resident memory. The default is 256 MiB.
	MemoryBytes int64
	// Threads bounds a driver's threads. The default is 32.
	Threads int
	// Patience is how much processor time one answer may take, and also how long the driver may sleep
	// before it answers. Waiting for a processor counts as neither. Over many events the driver may
	// average a five-hundredth of this. The default is one second.
	Patience time.Duration
}

func (c Config) withDefaults() (Config, error) {
	if c.MemoryBytes < 0 || c.Threads < 0 || c.Patience < 0 {
		return c, errors.New("a driver's memory, threads and patience cannot be negative")
	}
	c.MemoryBytes = cmp.Or(c.MemoryBytes, 256<<20)
	c.Threads = cmp.Or(c.Threads, 32)
	c.Patience = cmp.Or(c.Patience, time.Second)
	return c, nil
}

// trampolineArgument ends with the version of the protocol between a host and its trampoline.
const trampolineArgument = "--trampoline-of-confined-drivers=1"

var canBeTrampoline atomic.Bool

// Trampoline must be the first call in the main, or TestMain, of a program that opens
// executables. It returns at once, unless this process was started to be the trampoline.
func Trampoline() {
	if len(os.Args) == 2 && os.Args[1] == trampolineArgument {
		os.Exit(runTrampoline())
	}
	canBeTrampoline.Store(true)
}

// Open is like [Load], for an executable in a file. It reads the file once.
func Open(path string, config Config) (confine.Program, error) {
	image, err := regular.Read(path, regular.MaxImageBytes)
	if err != nil {
		return nil, err
	}
	program, err := Load(image, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return program, nil
}

// Load copies an executable, and starts it once to check that it sends the wire form's greeting.
//
// The error wraps a *[confine.Failure] if it does not, and [confine.ErrUnavailable] if this
// machine cannot confine it. If a driver cannot be started later, for lack of processes or
// descriptors, that is not its fault: its Handle panics with an error of the second kind.
func Load(image []byte, config Config) (confine.Program, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	return load(image, config)
}

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", confine.ErrUnavailable, fmt.Sprintf(format, args...))
}
