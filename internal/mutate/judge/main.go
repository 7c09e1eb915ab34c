// Judge is the process in which one mutant is tried. It reads a trial.Order and
// writes a trial.Finding, both as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// The limits count processor time, so that a busy machine does not make a mutant seem to hang.
const (
	maxRunTime    = time.Second
	maxShrinkTime = 10 * time.Second
	maxHeapBytes  = 1 << 30
)

// watchdog ends the process when a piece of work passes a limit.
type watchdog struct {
	sync.Mutex
	sofar    trial.Finding
	deadline time.Duration
}

func main() {
	var order trial.Order
	if err := json.NewDecoder(os.Stdin).Decode(&order); err != nil {
		log.Fatalf("reading the order: %v", err)
	}
	w := watchdog{deadline: processorTime() + maxRunTime}
	go w.watch()
	defer func() {
		if cause := recover(); cause != nil {
			w.Lock()
			w.abort("a panic outside any run")
		}
	}()
	finding, err := trial.Run(order, w.observe)
	if err != nil {
		log.Fatal(err)
	}
	w.Lock()
	exit(finding)
}

func (w *watchdog) observe(sofar trial.Finding, shrinking bool) {
	w.Lock()
	defer w.Unlock()
	w.sofar, w.deadline = sofar, processorTime()+maxRunTime
	if shrinking {
		w.deadline += maxShrinkTime
	}
}

func (w *watchdog) watch() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(50 * time.Millisecond) {
		metrics.Read(heap)
		w.Lock()
		if processorTime() > w.deadline {
			w.abort("it hangs")
		}
		if heap[0].Value.Uint64() > maxHeapBytes {
			w.abort("it takes memory without bound")
		}
		w.Unlock()
	}
}

func (w *watchdog) abort(why string) {
	if w.sofar.Strength == trial.Survived {
		w.sofar.Detection = trial.Detection{Strength: trial.Crashed, Note: why}
	}
	exit(w.sofar)
}

func exit(finding trial.Finding) {
	if err := json.NewEncoder(os.Stdout).Encode(finding); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
