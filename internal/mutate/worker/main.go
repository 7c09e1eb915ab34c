// Worker is the process in which one mutant or planted bug is tried. It reads a trial.Input from
// stdin and writes a trial.Result to stdout, both as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

const (
	// ballastBytes are never touched. With them, a heap of a few megabytes is not collected every few runs.
	ballastBytes  = 32 << 20
	maxStackBytes = 64 << 20
)

func main() {
	log.SetFlags(0)
	var input trial.Input
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		log.Fatalf("reading the input: %v", err)
	}
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	debug.SetMaxStack(maxStackBytes)
	w := startWatchdog(input.RunLimit)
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
	w.observe(result, false)
	w.Lock()
	result.LongestRun = w.longest
	exit(result)
}

func exit(result trial.Result) {
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
