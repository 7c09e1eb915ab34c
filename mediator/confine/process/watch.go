//go:build linux && (amd64 || arm64)

package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
)

const (
	// glance is how often a driver is looked at.
	glance = 10 * time.Millisecond
	// eventsToRefill is how many events earn a driver its whole patience again.
	eventsToRefill = 200
	// stuckAfter ends the wait for a driver that neither sleeps nor gets to run.
	stuckAfter = 10 * time.Minute
)

// watch bounds a driver's time and memory. It counts glances and processor time, never the
// wall clock, so that a loaded or suspended machine does not make a driver seem to hang.
type watch struct {
	pid    int
	config Config
	looked time.Time
	// used is the processor time at the last glance, and debt what events have not yet paid for.
	used, debt time.Duration
	// waited and slept count for the present event.
	waited, slept time.Duration
}

func (w *watch) nextEvent() {
	w.debt = max(w.debt-w.config.Patience/eventsToRefill, 0)
	w.waited, w.slept = 0, 0
}

// look is cheap unless a glance is due.
func (w *watch) look() error {
	if time.Since(w.looked) < glance {
		return nil
	}
	w.looked = time.Now()
	if residentBytes(w.pid) > w.config.MemoryBytes {
		return outOfMemory(w.config)
	}
	if used, err := processorTime(w.pid); err == nil {
		w.debt, w.used = w.debt+used-w.used, used
	}
	if w.waited += glance; w.waited > glance && asleep(w.pid) {
		w.slept += glance
	}
	switch {
	case w.debt > w.config.Patience:
		return link.Fail(confine.Hang, "it used up its %v of processor time", w.config.Patience)
	case w.slept > w.config.Patience:
		return link.Fail(confine.Hang, "it slept for %v without answering", w.config.Patience)
	case w.waited > stuckAfter+2*w.config.Patience:
		return unavailable("the driver has been kept from running for %v", stuckAfter)
	}
	return nil
}

func outOfMemory(config Config) error {
	return link.Fail(confine.Memory, "it wanted more than %d bytes of memory", config.MemoryBytes)
}

// processorTime reads the clock that clock_getcpuclockid would name.
func processorTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used)
	return time.Duration(used.Nano()), err
}

// residentBytes catches what RLIMIT_DATA misses: memory that was written and then made read-only.
// It asks the threads, since the first shows nothing once it has ended.
func residentBytes(pid int) int64 {
	for _, thread := range threads(pid) {
		var size, resident int64
		statm, _ := os.ReadFile(filepath.Join(thread, "statm"))
		if fmt.Sscan(string(statm), &size, &resident); resident > 0 {
			return resident * int64(os.Getpagesize())
		}
	}
	return 0
}

// asleep reports that no thread runs, waits for a processor or waits for the disk.
func asleep(pid int) bool {
	for _, thread := range threads(pid) {
		stat, _ := os.ReadFile(filepath.Join(thread, "stat"))
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return false
		}
	}
	return true
}

// threads returns the folder of each of a process's threads.
func threads(pid int) []string {
	folders, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	return folders
}
