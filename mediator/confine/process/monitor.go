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
	// checkInterval is how often a driver is looked at.
	checkInterval = 10 * time.Millisecond
	// eventsToRefill is how many events earn a driver its whole patience again.
	eventsToRefill = 500
	// stuckAfter ends the wait for a driver that neither sleeps nor gets to run.
	stuckAfter = 10 * time.Minute
)

// monitor bounds a driver's time and memory. It counts glances and processor time, never the
// wall clock, so that a loaded or suspended machine does not make a driver seem to hang.
type monitor struct {
	pid     int
	config  Config
	checked time.Time
	// used is the processor time at the last glance.
	used time.Duration
	// debt and slept are the processor time and the sleep that events have not yet paid for.
	debt, slept time.Duration
	// waited counts for the present event.
	waited time.Duration
}

func (w *monitor) nextEvent() {
	pay := w.config.Patience / eventsToRefill
	w.debt, w.slept, w.waited = max(w.debt-pay, 0), max(w.slept-pay, 0), 0
}

// untilDue is at least a moment, in which a quick driver can answer.
func (w *monitor) untilDue() time.Duration {
	return max(checkInterval-time.Since(w.checked), time.Millisecond)
}

// check is cheap unless a glance is due. A driver sleeps by its own choice only
// while it has left us nothing to do, which is what silent reports.
func (w *monitor) check(silent func() bool) error {
	if time.Since(w.checked) < checkInterval {
		return nil
	}
	w.checked = time.Now()
	if err := w.measure(); err != nil {
		return err
	}
	if w.waited += checkInterval; silent() && asleep(w.pid) && silent() {
		w.slept += checkInterval
	}
	switch {
	case w.slept > w.config.Patience:
		return link.Fail(confine.Hang, "it slept for %v when it had an event to answer", w.config.Patience)
	case w.waited > stuckAfter+2*w.config.Patience:
		return unavailable("the driver has been kept from running for %v", stuckAfter)
	}
	return nil
}

// measure holds the driver to its memory and its processor time, whether or not it has an event.
func (w *monitor) measure() error {
	if residentBytes(w.pid) > w.config.MemoryBytes {
		return outOfMemory(w.config)
	}
	if used, err := processorTime(w.pid); err == nil {
		w.debt, w.used = w.debt+used-w.used, used
	}
	if w.debt > w.config.Patience {
		return link.Fail(confine.Hang, "it used up its %v of processor time", w.config.Patience)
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
func residentBytes(pid int) int64 {
	if size := residentIn(fmt.Sprint("/proc/", pid)); size > 0 {
		return size
	}
	// The first thread shows nothing once it has ended, though others may go on.
	for _, thread := range threads(pid) {
		if size := residentIn(thread); size > 0 {
			return size
		}
	}
	return 0
}

func residentIn(folder string) int64 {
	var all, resident int64
	fmt.Sscan(string(readStart(folder+"/statm")), &all, &resident)
	return resident * int64(os.Getpagesize())
}

// readStart makes fewer system calls than os.ReadFile. What has gone reads as empty.
func readStart(path string) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	start := make([]byte, 128)
	count, _ := unix.Read(fd, start)
	return start[:max(count, 0)]
}

// asleep reports that no thread runs, waits for a processor or waits for the disk.
func asleep(pid int) bool {
	for _, thread := range threads(pid) {
		stat := readStart(thread + "/stat")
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
