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
	// checkInterval is how often a driver's limits are checked during an event.
	checkInterval = 10 * time.Millisecond
	// eventsToRefill is how many events restore a driver's whole allowance of Config.Patience.
	eventsToRefill = 500
	// stuckAfter ends the wait for a driver that neither sleeps nor gets to run.
	stuckAfter = 10 * time.Minute
)

// monitor enforces a driver's limits on time and memory. It counts processor time and its own
// checks, never the wall clock, so that a loaded or suspended machine does not make a driver seem
// to hang.
type monitor struct {
	pid     int
	config  Config
	checked time.Time
	// used is the driver's total processor time at the last check.
	used time.Duration
	// debt and slept are the processor time and the sleep that count against Patience. Each event
	// takes a little off both.
	debt, slept time.Duration
	// waited is how long the current event has taken.
	waited time.Duration
}

func (m *monitor) nextEvent() {
	pay := m.config.Patience / eventsToRefill
	m.debt, m.slept, m.waited = max(m.debt-pay, 0), max(m.slept-pay, 0), 0
}

// untilDue returns the time to the next check, but at least a millisecond, in which a quick driver
// can answer.
func (m *monitor) untilDue() time.Duration {
	return max(checkInterval-time.Since(m.checked), time.Millisecond)
}

// check does nothing until checkInterval has passed. Sleep counts against the driver only while it
// is not waiting for us, that is, while silent reports that none of its descriptors is ready.
func (m *monitor) check(silent func() bool) error {
	if time.Since(m.checked) < checkInterval {
		return nil
	}
	m.checked = time.Now()
	if err := m.measure(); err != nil {
		return err
	}
	if m.waited += checkInterval; silent() && asleep(m.pid) && silent() {
		m.slept += checkInterval
	}
	switch {
	case m.slept > m.config.Patience:
		return link.Fail(confine.Hang, "it slept for %v when it had an event to answer", m.config.Patience)
	case m.waited > stuckAfter+2*m.config.Patience:
		return unavailable("the driver has been kept from running for %v", stuckAfter)
	}
	return nil
}

// measure checks the driver's memory and processor time, whether or not it has an event.
func (m *monitor) measure() error {
	if residentBytes(m.pid) > m.config.MemoryBytes {
		return outOfMemory(m.config)
	}
	if used, err := processorTime(m.pid); err == nil {
		m.debt, m.used = m.debt+used-m.used, used
	}
	if m.debt > m.config.Patience {
		return link.Fail(confine.Hang, "it used up its %v of processor time", m.config.Patience)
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

// readStart returns the start of a file in /proc, in fewer system calls than os.ReadFile. It
// returns nothing if the process has gone.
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
