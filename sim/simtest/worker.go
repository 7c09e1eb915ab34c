package simtest

import (
	"flag"
	"runtime"
)

// Go's fuzzer runs each input on a new goroutine, in a worker process that does nothing else.
// This file spares a run two costs of that.

// useOneProcessor keeps a worker from waking a second thread for each input. Go starts a worker for each processor anyway.
func useOneProcessor() {
	if flag.Lookup("test.fuzzworker").Value.String() == "true" {
		runtime.GOMAXPROCS(1)
	}
}

// runStackBytes is about the stack that a run needs.
const runStackBytes = 24 << 10

// growStack grows the goroutine's stack in one step, while there are few frames to move.
//
//go:noinline
func growStack() {
	var frame [runStackBytes]byte
	runtime.KeepAlive(&frame)
}
