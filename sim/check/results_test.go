package check

import (
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

// Each history of a request is tried against every outcome.
func TestResultsOutcomes(t *testing.T) {
	onePiece := func(s *script) *scriptRequest { r := s.long(); s.carry(s.piece(r, 0, 64)); return r }
	lastPiece := func(status trace.Status) func(*script) *scriptRequest {
		return func(s *script) *scriptRequest {
			r := onePiece(s)
			s.accept(s.piece(r, 0, 36))
			s.complete(r, status)
			return r
		}
	}
	var cases []scriptCase
	for _, c := range []struct {
		name     string
		want, or trace.Outcome
		history  func(*script) *scriptRequest
	}{
		{"untouched", trace.NotStarted, 0, func(s *script) *scriptRequest { r := s.write(); s.wait(scriptDeadline); return r }},
		{"untouched flush", trace.NotStarted, 0, func(s *script) *scriptRequest { r := s.ask(trace.Flush, 0, 0); s.wait(scriptDeadline); return r }},
		{"confirmed", trace.OK, 0, lastPiece(0)},
		{"failed piece", trace.Short, 0, lastPiece(statusWriteFault)},
		{"abandoned", trace.Short, 0, func(s *script) *scriptRequest { r := onePiece(s); s.wait(scriptDeadline); return r }},
		{"error", trace.Failed, 0, func(s *script) *scriptRequest { r := s.send(s.write()); s.complete(r, statusWriteFault); return r }},
		{"dropped", trace.Failed, 0, func(s *script) *scriptRequest {
			r := s.send(s.write())
			s.wait(scriptTimeout)
			s.resetDropping(r)
			return r
		}},
		{"failed flush", trace.Failed, 0, func(s *script) *scriptRequest {
			r := s.durableWrite()
			s.carry(s.whole(r))
			s.accept(s.flush(r))
			s.complete(r, statusWriteFault)
			return r
		}},
		{"missing flush", trace.Failed, trace.OK, func(s *script) *scriptRequest {
			s.Setup.VolatileCache = false
			r := s.durableWrite()
			s.carry(s.whole(r))
			s.wait(scriptDeadline)
			return r
		}},
		{"outcome not logged", trace.Failed, trace.Failed, func(s *script) *scriptRequest {
			r := s.write()
			s.carry(s.whole(r))
			s.failAppend()
			s.add(&trace.Stop{})
			return r
		}},
	} {
		for outcome := trace.OK; outcome <= trace.Failed; outcome++ {
			words := "implies"
			if c.name == "outcome not logged" && outcome == trace.OK {
				continue // the device did confirm it, so that is for the log check to refuse
			}
			if outcome == c.want || outcome == c.or {
				words = ""
			}
			cases = append(cases, scriptCase{c.name + ", " + outcome.String(), words, func(s *script) { s.end(c.history(s), outcome) }})
		}
	}
	runScripts(t, Results, BlameMediator, cases)
}

func TestResults(t *testing.T) {
	withheld := &trace.Result{Request: 1, Outcome: trace.Failed, Withheld: true}
	runScripts(t, Results, BlameMediator, []scriptCase{
		{"twice", "had ended", func(s *script) { s.add(s.finish(s.send(s.write()))) }},
		{"unasked", "never submitted", func(s *script) { s.add(&trace.Result{Request: 9}) }},
		{"after a crash", "lost to a crash", func(s *script) { r := s.write(); s.add(&trace.Crash{}); s.end(r, trace.NotStarted) }},
		{"after a refusal", "was refused", func(s *script) {
			s.add(&trace.Submit{Request: 1}, &trace.Refusal{Request: 1}, &trace.Result{Request: 1})
		}},
		{"refusal of nothing", "a refusal", func(s *script) { s.add(&trace.Refusal{Request: 1}) }},
		{"late refusal", "had acted on it", func(s *script) { s.long(); s.add(&trace.Refusal{Request: 1}) }},
		{"wrong count", "ok with 7 blocks done", func(s *script) { s.finish(s.send(s.write())).Done-- }},
		{"early", "command outstanding, and its client", func(s *script) { s.end(s.send(s.write()), trace.Failed) }},
		{"withheld with no command", "has no command", func(s *script) { s.write(); s.add(&trace.Reset{}, withheld) }},
		{"withheld with no reset", "no reset has failed", func(s *script) { s.send(s.write()); s.add(withheld) }},
		{"withheld after a jam", "", func(s *script) {
			s.send(s.write())
			s.wait(scriptTimeout)
			s.add(&trace.Reset{})
			s.wait(2 * scriptDeadline)
			s.add(&trace.Stop{}, withheld, &trace.End{})
		}},
		{"slow", "time moved on", func(s *script) { r := s.write(); s.carry(s.whole(r)); s.wait(1); s.end(r, trace.OK) }},
		{"slow after a reset", "time moved on", func(s *script) { r := s.send(s.write()); s.resetDropping(r); s.wait(1); s.end(r, trace.Failed) }},
		{"overtaken by a crash", "", func(s *script) { s.carry(s.whole(s.write())); s.wait(1); s.add(&trace.Crash{}, &trace.End{}) }},
		{"no stop for a status", "did not stop after a status", func(s *script) {
			r := s.send(s.write())
			s.complete(r, statusUnlisted)
			s.end(r, trace.Failed)
			s.add(&trace.End{})
		}},
		{"no stop for a duplicate", "did not stop after a completion", func(s *script) {
			s.finish(s.send(s.write()))
			s.add(lastOf[*trace.Completion](s), &trace.End{})
		}},
		{"stop for a stray", "", func(s *script) {
			s.add(&trace.Completion{ID: 9})
			s.resetDropping()
			s.add(&trace.Stop{}, &trace.End{})
		}},
		{"phantom", "had not posted", func(s *script) { s.finish(s.send(s.write())); lastOf[*trace.Completion](s).Phantom = true }},
	})
}
