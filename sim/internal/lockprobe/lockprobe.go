// Package lockprobe finds out whether a second caller could get into a value that is meant to serialize its
// callers. It needs no hook: it finds the value's locks by their type, and tries them from outside.
package lockprobe

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

type lock interface {
	sync.Locker
	TryLock() bool
}

// Probe watches one value. The zero Probe watches none.
type Probe struct {
	locks []lock
	// mutexes holds the memory of those whose release can be seen.
	mutexes [][]uint32
}

var lockType = reflect.TypeFor[lock]()

// Watch turns the probe to a struct, whose fields may include locks.
func Watch[T any](p *Probe, subject *T) {
	p.locks, p.mutexes = p.locks[:0], p.mutexes[:0]
	fields := reflect.ValueOf(subject).Elem()
	for i := range fields.NumField() {
		if field := fields.Field(i); field.Kind() == reflect.Struct && field.Type().PkgPath() == "sync" && reflect.PointerTo(field.Type()).Implements(lockType) {
			p.locks = append(p.locks, reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Interface().(lock))
		}
	}
	for _, l := range p.locks {
		if _, isPlain := l.(*sync.Mutex); isPlain && releaseShows {
			p.mutexes = append(p.mutexes, wordsOf(l))
		}
	}
}

// Access is how far a second caller could get.
type Access uint8

const (
	// None means that it would wait.
	None Access = iota
	// Shared means that one which takes only read locks would get in.
	Shared
	// Free means that any would.
	Free
)

// Access says how far a second caller could get now.
func (p *Probe) Access() Access {
	access := Free
	for _, l := range p.locks {
		if l.TryLock() {
			l.Unlock()
		} else if shared, ok := l.(*sync.RWMutex); ok && shared.TryRLock() {
			shared.RUnlock()
			access = Shared
		} else {
			return None
		}
	}
	return access
}

// Memory is the bytes of a struct itself, without what it points to.
type Memory []byte

// MemoryOf returns those of a value.
func MemoryOf[T any](value *T) Memory {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// Waits holds the locks as a first caller would, and has a second make a call. It reports whether that waited for
// them, and changed none of the guarded memory until then. Nothing else may be using the value.
//
// The call needs a goroutine, but the answer does not depend on the schedule: the call either
// returns or is seen at a lock, and only then are the locks released. It has returned when Waits does.
func (p *Probe) Waits(call func(), guarded ...Memory) bool {
	for _, l := range p.locks {
		l.Lock()
	}
	uncontended, before := p.lockWords(), p.snapshot(guarded)
	var returned atomic.Bool
	ended := make(chan any)
	go func() {
		defer func() {
			returned.Store(true)
			ended <- recover()
		}()
		call()
	}()
	for !returned.Load() && slices.Equal(p.lockWords(), uncontended) {
		runtime.Gosched()
	}
	waited := !returned.Load() && bytes.Equal(p.snapshot(guarded), before)
	for _, l := range p.locks {
		l.Unlock()
	}
	if cause := <-ended; cause != nil {
		panic(cause)
	}
	return waited
}

func wordsOf(l lock) []uint32 {
	value := reflect.ValueOf(l)
	return unsafe.Slice((*uint32)(value.UnsafePointer()), value.Type().Elem().Size()/4)
}

// lockWords copies the locks' own memory, in which a caller that has to wait leaves a mark.
func (p *Probe) lockWords() (words []uint32) {
	for _, l := range p.locks {
		own := wordsOf(l)
		for i := range own {
			words = append(words, atomic.LoadUint32(&own[i]))
		}
	}
	return words
}

// snapshot copies the memory, but for the locks in it.
func (p *Probe) snapshot(guarded []Memory) (copied []byte) {
	for _, memory := range guarded {
		start, from := uintptr(unsafe.Pointer(unsafe.SliceData(memory))), 0
		for _, l := range p.locks {
			if at := reflect.ValueOf(l).Pointer() - start; at < uintptr(len(memory)) {
				copied, from = append(copied, memory[from:at]...), int(at)+4*len(wordsOf(l))
			}
		}
		copied = append(copied, memory[from:]...)
	}
	return copied
}
