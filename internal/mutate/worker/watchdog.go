package main

import (
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// The limits count processor time, so that a busy machine does not make a mutant seem to hang.
const (
	maxShrinkTime = 10 * time.Second
	maxHeapBytes  = 1 << 30

	tick = 50 * time.Millisecond
	// A tick is idle if the process has used less than idleTime since the last. Runs wait for
	// nothing outside the process, so maxIdleTicks in a row are a deadlock.
	idleTime     = time.Millisecond
	maxIdleTicks = 60
)

// watchdog ends the process when a piece of work passes a limit.
type watchdog struct {
	runLimit time.Duration

	sync.Mutex
	soFar                      trial.Result
	started, deadline, longest time.Duration
	idleTicks                  int
}

func startWatchdog(runLimit time.Duration) *watchdog {
	w := &watchdog{runLimit: runLimit}
	w.observe(trial.Result{}, false)
	go w.watch()
	return w
}

func (w *watchdog) observe(soFar trial.Result, shrinking bool) {
	w.Lock()
	defer w.Unlock()
	now := processorTime()
	w.longest = max(w.longest, now-w.started)
	w.soFar, w.started, w.deadline, w.idleTicks = soFar, now, now+w.runLimit, 0
	if shrinking {
		w.deadline += maxShrinkTime
	}
}

func (w *watchdog) watch() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	var before time.Duration
	for range time.Tick(tick) {
		metrics.Read(heap)
		w.Lock()
		now := processorTime()
		if w.idleTicks++; now-before >= idleTime {
			w.idleTicks = 0
		}
		switch {
		case now > w.deadline:
			w.abort("it hangs")
		case w.idleTicks == maxIdleTicks:
			w.abort("it deadlocks")
		case heap[0].Value.Uint64() > maxHeapBytes:
			w.abort("it takes memory without bound")
		}
		before = now
		w.Unlock()
	}
}

func (w *watchdog) abort(why string) {
	if w.soFar.Strength == trial.Survived {
		w.soFar.Detection = trial.Detection{Strength: trial.Crashed, Note: why}
	}
	w.soFar.Aborted = why
	exit(w.soFar)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // only a bad argument fails
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
