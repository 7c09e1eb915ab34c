package check

import (
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestSilence(t *testing.T) {
	during := func(reason trace.Reason, event trace.Event) func(*script) {
		return func(s *script) { s.add(s.whole(s.write()), event, &trace.Verdict{Reason: reason}) }
	}
	intent := &trace.LogAppend{Record: trace.Record{Kind: trace.IntentRecord}}
	runScripts(t, Silence, BlameMediator, []scriptCase{
		{"doorbell", "refused as busy, yet the mediator rang", during(trace.Busy, &trace.Doorbell{})},
		{"register", "wrote a register", during(trace.Stale, &trace.RegisterWrite{})},
		{"reset", "reset the controller", during(trace.Stale, &trace.Reset{})},
		{"map", "mediator mapped", during(trace.Mismatch, &trace.Map{})},
		{"unmap", "unmapped", during(trace.OverBudget, &trace.Unmap{})},
		{"result", "a result", during(trace.Forged, &trace.Result{Request: 1})},
		{"intent", "logged an intent", during(trace.Busy, intent)},
		{"intent, then a stop", "logged an intent", during(trace.Stopped, intent)},
		{"doorbell, then a stop", "rang", during(trace.Stopped, &trace.Doorbell{})},
		{"memory", "at 0x1000", func(s *script) { s.add(&trace.MemoryChanged{Address: 0x1000}) }},
		{"accepted in word only", "no command reached", func(s *script) { s.reject(s.whole(s.write()), trace.Accepted) }},
		{"verdict out of the blue", "answers no proposal", func(s *script) { s.add(&trace.Verdict{}) }},
		{"a stop cleans up", "", func(s *script) {
			r := s.send(s.write())
			s.failAppend()
			cutFromLast[*trace.Doorbell](s)
			s.add(&trace.Reset{}, &trace.Halted{}, &trace.Unmap{Address: bufferPage(r, 0)}, &trace.Stop{},
				&trace.Verdict{Reason: trace.Stopped}, &trace.Result{Request: 1, Outcome: trace.NotStarted}, &trace.End{})
		}},
		{"an earlier proposal's effects", "", func(s *script) { s.send(s.write()); s.reject(lastOf[*trace.Propose](s), trace.Replayed) }},
	})
}
