package check

import (
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
)

// limited gives a script budgets of two, and room for two requests.
func limited(play func(*script)) func(*script) {
	return func(s *script) {
		s.Setup.MaxPending, s.Setup.ObservationBudget, s.Setup.ProposalBudget, s.Setup.MessageBudget = 2, 2, 2, 8
		s.hostile()
		play(s)
	}
}

func TestBudgets(t *testing.T) {
	observeThenRefuse := func(s *script, times int) *scriptRequest {
		r := s.write()
		for range times {
			s.observe(r)
		}
		s.add(&trace.Observe{Driver: 1, Request: r.Request, Reason: trace.OverBudget})
		return r
	}
	guess := func(reasons ...trace.Reason) func(*script) {
		return limited(func(s *script) {
			s.Setup.ObservationBudget = 9
			r := s.write()
			for _, reason := range reasons {
				s.reject(s.flush(r), reason)
			}
		})
	}
	flood := func(forgeries int) func(*script) {
		return limited(func(s *script) {
			for range forgeries {
				s.reject(&trace.Propose{Driver: 1}, trace.Forged)
			}
			s.reject(&trace.Propose{Driver: 1}, trace.OverBudget)
		})
	}
	runScripts(t, Progress, BlameMediator, []scriptCase{
		{"observations, early", "had spent no budget", limited(func(s *script) { observeThenRefuse(s, 1) })},
		{"observations, exact", "", limited(func(s *script) { s.end(observeThenRefuse(s, 2), trace.NotStarted) })},
		{"observations, late", "yet its answer was accepted", limited(func(s *script) { observeThenRefuse(s, 3) })},
		{"proposals, early", "had spent no budget", guess(trace.Mismatch, trace.OverBudget)},
		{"proposals, exact", "", guess(trace.Mismatch, trace.Mismatch, trace.OverBudget)},
		{"proposals, late", "yet its answer was mismatch", guess(trace.Mismatch, trace.Mismatch, trace.Mismatch)},
		{"messages, early", "had spent no budget", flood(7)},
		{"messages, exact", "", flood(8)},
		{"kept waiting", "time moved on", limited(func(s *script) { r := observeThenRefuse(s, 2); s.wait(1); s.end(r, trace.NotStarted) })},
		{"another's budget", "within its budget", limited(func(s *script) { r := s.long(); observeThenRefuse(s, 2); s.handTo(r, 2) })},
	})
}

func TestRefusalsOfRequests(t *testing.T) {
	refuse := func(others int, full bool, causes ...trace.Event) func(*script) {
		return limited(func(s *script) {
			for range others {
				s.write()
			}
			s.add(&trace.Submit{Request: 9, Op: trace.Flush})
			s.add(append(causes, &trace.Refusal{Request: 9, Full: full})...)
		})
	}
	runScripts(t, Progress, BlameMediator, []scriptCase{
		{"full too soon", "with 1 others pending", refuse(1, true)},
		{"full", "", refuse(2, true)},
		{"never full", "the limit is 2", limited(func(s *script) { s.write(); s.write(); s.write() })},
		{"for nothing", "the trace shows no cause", refuse(0, false)},
		{"invalid", "", refuse(0, false, &trace.Fault{Class: trace.Misuse})},
		{"no driver", "", refuse(0, false, &trace.Detach{Driver: 1})},
		{"a fallback stands by", "no cause", refuse(0, false, &trace.Detach{Driver: 1}, &trace.Attach{Driver: 2, Fallback: true})},
		{"no such command", "has no write-zeroes", limited(func(s *script) { s.Setup.MaxZeroes = 0; s.long() })},
	})
}

func TestWhatAFaultDemands(t *testing.T) {
	fault := func(class trace.FaultClass) trace.Event { return &trace.Fault{Name: "test", Class: class} }
	runScripts(t, Results, BlameMediator, []scriptCase{
		{"start", "came up in spite of", func(s *script) { s.add(&trace.Crash{}, fault(trace.BringUpFault)); s.boot() }},
		{"second start", "", func(s *script) { s.add(&trace.Crash{}, fault(trace.BringUpFault), &trace.StartFailed{}); s.boot() }},
		{"no stop", "did not stop after the fault test", func(s *script) { s.add(fault(trace.RandomFault), &trace.End{}) }},
		{"invalid request that no driver hears of", "was taken, though", func(s *script) {
			s.add(&trace.Submit{Request: 1, Op: trace.Flush}, fault(trace.Misuse), &trace.Result{Request: 1, Outcome: trace.NotStarted})
		}},
		{"invalid request", "was taken, though", func(s *script) {
			s.add(&trace.Submit{Request: 1, Op: trace.Flush}, fault(trace.Misuse), &trace.Dispatch{Driver: 1, Request: 1})
		}},
	})
	runScripts(t, Refinement, BlameMediator, []scriptCase{
		{"enabled in a reset", "before it had halted", func(s *script) { s.add(&trace.Reset{}, enableController()) }},
		{"admin command", "an admin command", func(s *script) { s.add(fault(trace.BringUpFault), &trace.RegisterWrite{Register: 0x1000}) }},
	})
	queue, unmap := &trace.Map{Address: 0x9000, Pages: 1, DeviceWrites: true}, &trace.Unmap{Address: 0x9000}
	failStart := func(events ...trace.Event) func(*script) {
		return func(s *script) {
			s.add(&trace.Crash{}, &trace.Reset{}, &trace.Halted{}, queue, enableController(), fault(trace.BringUpFault))
			s.add(append(events, &trace.StartFailed{})...)
		}
	}
	runScripts(t, DMA, BlameMediator, []scriptCase{
		{"leak", "left its memory", failStart(&trace.Reset{}, &trace.Halted{})},
		{"a leak for a failed unmap", "", failStart(&trace.Reset{}, &trace.Halted{}, fault(trace.UnmapFault))},
		{"two leaks for one failed unmap", "left its memory",
			failStart(&trace.Map{Address: 0xa000, Pages: 1}, &trace.Reset{}, &trace.Halted{}, fault(trace.UnmapFault))},
		{"taken back", "", failStart(&trace.Reset{}, &trace.Halted{}, unmap)},
		{"kept in a jam", "", failStart(&trace.Reset{})},
		{"taken back in a jam", "before it had halted", failStart(&trace.Reset{}, unmap)},
		{"leak at closing", "was closed", func(s *script) { s.add(fault(trace.Closing), &trace.Reset{}, &trace.Halted{}, &trace.Stop{}) }},
	})
}
