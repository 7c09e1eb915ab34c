// Worker is the process in which one mutant is tried. It reads a trial.Input from stdin and writes
// a trial.Result to stdout, both as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/testenv"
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
	soFar    trial.Result
	deadline time.Duration
}

func main() {
	var input trial.Input
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		log.Fatalf("reading the input: %v", err)
	}
	w := watchdog{deadline: testenv.ProcessorTimeSoFar() + maxRunTime}
	go w.watch()
	defer func() {
		if cause := recover(); cause != nil {
			w.Lock()
			w.abort("a panic outside any run")
		}
	}()
	result, err := trial.Run(input, w.observe)
	if err != nil {
		log.Fatal(err)
	}
	w.Lock()
	exit(result)
}

func (w *watchdog) observe(soFar trial.Result, shrinking bool) {
	w.Lock()
	defer w.Unlock()
	w.soFar, w.deadline = soFar, testenv.ProcessorTimeSoFar()+maxRunTime
	if shrinking {
		w.deadline += maxShrinkTime
	}
}

func (w *watchdog) watch() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(50 * time.Millisecond) {
		metrics.Read(heap)
		w.Lock()
		if testenv.ProcessorTimeSoFar() > w.deadline {
			w.abort("it hangs")
		}
		if heap[0].Value.Uint64() > maxHeapBytes {
			w.abort("it takes memory without bound")
		}
		w.Unlock()
	}
}

func (w *watchdog) abort(why string) {
	if w.soFar.Strength == trial.Survived {
		w.soFar.Detection = trial.Detection{Strength: trial.Crashed, Note: why}
	}
	exit(w.soFar)
}

func exit(result trial.Result) {
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
