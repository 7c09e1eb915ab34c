// Package tracebuf builds a trace in memory that the next run uses again.
package tracebuf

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
	Progresses  Store[trace.Progress]
	Ticks       Store[trace.Tick]
	Observes    Store[trace.Observe]
	Proposes    Store[trace.Propose]
	Verdicts    Store[trace.Verdict]
	Maps        Store[trace.Map]
	Unmaps      Store[trace.Unmap]
	Doorbells   Store[trace.Doorbell]
	Completions Store[trace.Completion]
	Appends     Store[trace.LogAppend]
	Flushes     Store[trace.LogFlush]
	Strikes     Store[trace.Strike]
	Registers   Store[trace.RegisterWrite]
	Bytes       Store[byte]
	Runs        Store[trace.Run]
}

// Add appends an event to the trace.
func (r *Recorder) Add(event trace.Event) { r.Trace.Add(r.Now, event) }

// maxSpareBytes is how much memory a trace may leave unused before all is given up,
// so that one huge run does not weigh on the rest of a campaign.
const maxSpareBytes = 4 << 20

// Reset starts a new trace, which overwrites the last.
func (r *Recorder) Reset() {
	spareBytes := 0
	for _, store := range [...]interface{ reset() (spareBytes int) }{
		&r.Submits, &r.Results, &r.Dispatches, &r.Progresses, &r.Ticks, &r.Observes, &r.Proposes, &r.Verdicts, &r.Maps,
		&r.Unmaps, &r.Doorbells, &r.Completions, &r.Appends, &r.Flushes, &r.Strikes, &r.Registers, &r.Bytes, &r.Runs,
	} {
		spareBytes += store.reset()
	}
	r.Trace, r.Now = trace.Trace{Entries: r.Trace.Entries[:0]}, 0
	if spareBytes > maxSpareBytes {
		*r = Recorder{}
	}
}

// Discard lets go of the events so far, and goes on with the same set-up and time. Unlike Reset
// it overwrites nothing, so whoever still holds one of them may go on using it.
func (r *Recorder) Discard() {
	clear(r.Trace.Entries)
	*r = Recorder{Trace: trace.Trace{Setup: r.Trace.Setup, Entries: r.Trace.Entries[:0]}, Now: r.Now}
}
