package check

import (
	"testing"
	"time"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestProgress(t *testing.T) {
	valid := func(reason trace.Reason) func(*script) {
		return func(s *script) { s.reject(s.whole(s.write()), reason) }
	}
	timeOut := func(after time.Duration) func(*script) {
		return func(s *script) { r := s.send(s.write()); s.wait(after); s.resetDropping(r); s.end(r, trace.Failed) }
	}
	handOver := func(after time.Duration, causes ...trace.Event) func(*script) {
		return func(s *script) { s.hostile(); r := s.write(); s.wait(after); s.add(causes...); s.handTo(r, 2) }
	}
	fallback, fault := &trace.Attach{Driver: 2, Fallback: true}, &trace.Fault{Class: trace.ControllerFault}
	giveUp := func(events ...trace.Event) func(*script) {
		return func(s *script) { r := s.write(); s.add(events...); s.wait(scriptDeadline); s.end(r, trace.NotStarted) }
	}
	runScripts(t, Progress, BlameMediator, []scriptCase{
		{"no result", "request 1 never got a result", func(s *script) { s.write(); s.add(&trace.End{}) }},
		{"lost to a crash", "", func(s *script) { s.write(); s.add(&trace.Crash{}, &trace.End{}) }},
		{"no verdict", "no verdict", func(s *script) { s.add(&trace.Propose{}, &trace.Propose{}) }},
		{"valid as stale", "refused as stale", valid(trace.Stale)},
		{"valid as stopped", "refused as stopped", valid(trace.Stopped)},
		{"valid as a mismatch", `field "lba"`, func(s *script) { valid(trace.Mismatch)(s); lastOf[*trace.Verdict](s).Field = "lba" }},
		{"busy with nothing", "conflicts with no", valid(trace.Busy)},
		{"busy in truth", "", func(s *script) {
			s.send(s.write())
			s.reject(s.piece(s.write(), 1, 8), trace.Busy)
			lastOf[*trace.Observe](s).Busy = true
		}},

		{"stop", `stopped though the trace shows no cause: "ambiguous"`, func(s *script) { s.resetDropping(); s.add(&trace.Stop{Cause: "ambiguous"}) }},
		{"stop for a lie", "no cause", func(s *script) { s.add(&trace.Fault{Class: trace.DeviceLie}, &trace.Stop{}) }},
		{"stop for a fault", "", func(s *script) { s.add(fault, &trace.Stop{}) }},
		{"stop for an error", "", func(s *script) { s.complete(s.send(s.write()), statusWriteFault); s.add(&trace.Stop{}) }},
		{"failed start", `failed to start though the trace shows no cause: "no"`, func(s *script) { s.add(&trace.Crash{}, &trace.StartFailed{Cause: "no"}) }},
		{"failed start in a jam", "", func(s *script) { s.add(&trace.Crash{}, &trace.Reset{}, &trace.StartFailed{}) }},

		{"early reset", "no command had timed out", timeOut(scriptTimeout - 1)},
		{"timely reset", "", timeOut(scriptTimeout)},
		{"late reset", "with no reset", timeOut(scriptTimeout + 1)},
		{"reset for a fault", "", func(s *script) { s.add(fault); s.resetDropping() }},
		{"two resets for a fault", "it had no fault", func(s *script) { s.add(fault); s.resetDropping(); s.resetDropping() }},

		{"early handover", "handed over before its deadline", handOver(scriptDeadline - 1)},
		{"timely handover", "", handOver(scriptDeadline)},
		{"late handover", "neither ended nor handed over", handOver(scriptDeadline + 1)},
		{"handover for a detach", "", handOver(0, &trace.Detach{Driver: 1, Panic: "hostile"}, &trace.Attach{Driver: 1})},
		{"handover for a budget", "", handOver(0, &trace.Observe{Driver: 1, Request: 1, Reason: trace.OverBudget})},
		{"given up early", "given up before", func(s *script) { s.end(s.write(), trace.NotStarted) }},
		{"deadline inside a reset", "", func(s *script) {
			r := s.write()
			s.wait(scriptDeadline - 1)
			s.add(fault)
			s.resetDropping()
			s.end(r, trace.NotStarted)
		}},
		{"deadline in flight", "neither ended nor handed over after 1.000000002s", func(s *script) {
			r := s.long()
			s.wait(scriptDeadline - 1)
			s.accept(s.piece(r, 0, 1))
			s.wait(2)
			s.complete(r, 0)
			s.wait(1)
			s.end(r, trace.Short)
		}},

		{"fallback passed over", "fallback driver 2 could have", giveUp(fallback)},
		{"fallback gone", "", giveUp(fallback, &trace.Detach{Driver: 2})},
		{"fallback fails too", "", func(s *script) {
			s.add(fallback)
			handOver(scriptDeadline)(s)
			s.wait(scriptDeadline)
			s.end(s.requests[0], trace.NotStarted)
		}},
		{"fallback and a dropped command", "", func(s *script) { s.add(fallback); timeOut(scriptTimeout)(s) }},
	})
}

func TestProgressBlamesOnlyHonestDrivers(t *testing.T) {
	idle, overBudget := &trace.Idle{}, &trace.Observe{Driver: 1, Request: 1, Reason: trace.OverBudget}
	faults := []scriptCase{
		{"panic", "driver 1 panicked: oops", func(s *script) { s.add(&trace.Detach{Driver: 1, Panic: "oops"}) }},
		{"wrong proposal", "request 1 asked for LBA 100, driver 1 proposed 101", func(s *script) {
			p := s.whole(s.write())
			p.Command[40]++
			s.reject(p, trace.Mismatch)
		}},
		{"observes past the budget", "went over budget", func(s *script) { s.write(); s.add(overBudget) }},
		{"proposes past the budget", "went over budget", func(s *script) { s.reject(s.whole(s.write()), trace.OverBudget) }},
		{"neglect", "left request 1 untouched", func(s *script) { s.write(); s.add(idle, idle, idle) }},
	}
	cases := []scriptCase{
		{"a named move", "", func(s *script) { s.write(); s.add(&trace.Observe{Driver: 1, Move: "flood", Reason: trace.OverBudget}) }},
		{"touched in time", "", func(s *script) { r := s.write(); s.add(idle, idle); s.observe(r); s.add(idle, idle) }},
		{"held up", "", func(s *script) {
			p := s.whole(s.write())
			s.wait(scriptLifetime)
			s.reject(p, trace.Expired)
			s.add(overBudget)
		}},
	}
	for _, c := range faults {
		cases = append(cases, c, scriptCase{c.name + " when hostile", "", func(s *script) { s.hostile(); c.play(s) }})
	}
	runScripts(t, Progress, BlameDriver, cases)
}
