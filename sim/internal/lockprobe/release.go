package lockprobe

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

// A call that lets go of its lock and takes it again is locked at every moment that can be looked at. So a trace of the
// release is needed. A mutex that believes that someone is waiting signals its semaphore when it is unlocked, and
// with nobody there the signal stays. That rests on the layout of sync.Mutex, which is tried before it is relied on.

// The words of a sync.Mutex, and its state when it is free and has one waiter.
const (
	stateWord, semaphoreWord = 0, 1
	oneWaiter                = 1 << 3
)

// knownGo is the version whose layout has been read. With another the trial itself could hang.
const knownGo = "go1.26"

var releaseShows = func() bool {
	var scratch sync.Mutex
	words := wordsOf(&scratch)
	if len(words) != 2 || !strings.HasPrefix(runtime.Version(), knownGo) {
		return false
	}
	words[stateWord] = oneWaiter
	scratch.Lock()
	before := words[semaphoreWord]
	scratch.Unlock()
	return before == 0 && words[semaphoreWord] == 1
}()

// Begin is called before a call that should hold the locks throughout, and End after it. Nothing else may be using the value.
func (p *Probe) Begin() { p.set(oneWaiter) }

// End puts the locks back as they were.
func (p *Probe) End() { p.set(0) }

func (p *Probe) set(state uint32) {
	for _, words := range p.mutexes {
		words[stateWord], words[semaphoreWord] = state, 0
	}
}

// Released reports whether a lock has been let go of since Begin.
func (p *Probe) Released() bool {
	for _, words := range p.mutexes {
		if atomic.LoadUint32(&words[semaphoreWord]) != 0 {
			return true
		}
	}
	return false
}
