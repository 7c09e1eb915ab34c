package check

import "github.com/doorbell/doorbell/sim/trace"

// Stream judges a run one window of its trace at a time. Each window ends with an End, when no
// request is pending, and the next goes on from that state. It is a [Checker] with the option
// Unstamped, for a caller that holds each window as a trace. New code should use a Checker.
//
// The zero value is ready for the first window, which holds the mediator's start.
type Stream struct{ checker *Checker }

// Check judges the next window. A violation's entries are indexes into that window.
func (s *Stream) Check(window *trace.Trace) Report {
	if s.checker == nil {
		s.checker = new(Checker)
		return s.checker.Check(window, Options{Unstamped: true, FlatMemory: true})
	}
	s.checker.startWindow() // even if the last one had no End
	for _, entry := range window.Entries {
		s.checker.Record(entry)
	}
	return s.checker.Report()
}
