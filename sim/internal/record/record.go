// Package record builds a trace in memory that the next run uses again.
package record

import (
	"time"

	"github.com/doorbell/doorbell/sim/trace"
)

// Recorder holds a trace, and stores for the kinds of event that every request has.
type Recorder struct {
	Trace trace.Trace
	// Now is the run's time, which each event is stamped with.
	Now time.Duration

	Submits     Store[trace.Submit]
	Results     Store[trace.Result]
	Dispatches  Store[trace.Dispatch]
	Observes    Store[trace.Observe]
	Proposes    Store[trace.Propose]
	Verdicts    Store[trace.Verdict]
	Maps        Store[trace.Map]
	Unmaps      Store[trace.Unmap]
	Doorbells   Store[trace.Doorbell]
	Completions Store[trace.Completion]
	Appends     Store[trace.LogAppend]
	Strikes     Store[trace.Strike]
	Registers   Store[trace.RegisterWrite]
	Bytes       Store[byte]
	Runs        Store[trace.Run]
	Records     Store[trace.Record]
}

// Add appends an event to the trace.
func (r *Recorder) Add(event trace.Event) { r.Trace.Add(r.Now, event) }

// Reset starts a new trace, which overwrites the last.
func (r *Recorder) Reset() {
	r.Trace, r.Now = trace.Trace{Entries: r.Trace.Entries[:0]}, 0
	for _, store := range [...]interface{ reset() }{
		&r.Submits, &r.Results, &r.Dispatches, &r.Observes, &r.Proposes, &r.Verdicts, &r.Maps,
		&r.Unmaps, &r.Doorbells, &r.Completions, &r.Appends, &r.Strikes, &r.Registers, &r.Bytes, &r.Runs, &r.Records,
	} {
		store.reset()
	}
}

// Store keeps values until the recorder is reset. When it grows, earlier values
// stay where they are, in the old array.
type Store[T any] struct{ items []T }

// Keep stores one value.
func (s *Store[T]) Keep(value T) *T {
	s.items = append(s.items, value)
	return &s.items[len(s.items)-1]
}

// New stores a zero value, to be filled in. For a large one that is faster than Keep, which copies it twice.
func (s *Store[T]) New() *T {
	var zero T
	s.items = append(s.items, zero)
	return &s.items[len(s.items)-1]
}

// KeepAll stores a copy of the values.
func (s *Store[T]) KeepAll(values []T) []T {
	if len(values) == 0 {
		return nil
	}
	start := len(s.items)
	s.items = append(s.items, values...)
	return s.items[start:len(s.items):len(s.items)]
}

func (s *Store[T]) reset() { s.items = s.items[:0] }
