//go:build unix

package testenv

import (
	"runtime"
	"syscall"
	"time"
)

// ProcessorTime returns the processor time that the process spends on work, in all its threads and
// in the kernel. Unlike the wall clock, it leaves out time given to other processes. Earlier
// garbage is collected first, so that it is not counted.
func ProcessorTime(work func()) time.Duration {
	runtime.GC()
	before := processorTimeSoFar()
	work()
	return processorTimeSoFar() - before
}

// processorTimeSoFar returns the processor time that the process has spent since it started.
func processorTimeSoFar() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // only a bad argument fails
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
