package check

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
	fallback, fault := &trace.Attach{Driver: 2, Fallback: true}, &trace.Fault{Name: "fatal", Class: trace.ControllerFault}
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
		{"stop where a reset would do", "no cause", func(s *script) { s.add(fault); s.resetDropping(); s.add(&trace.Stop{}) }},
		{"stop for a listed error", "no cause", func(s *script) {
			s.Setup.OutcomesComplete = true
			s.complete(s.send(s.write()), statusWriteFault)
			s.add(&trace.Stop{})
		}},
		{"stop for an error that may have no outcome", "", func(s *script) { s.complete(s.send(s.write()), statusWriteFault); s.add(&trace.Stop{}) }},
		{"reset for such an error", "no command had timed out", func(s *script) { s.complete(s.send(s.write()), statusWriteFault); s.resetDropping() }},
		{"reset and stop for such an error", "", func(s *script) {
			s.complete(s.send(s.write()), statusWriteFault)
			s.add(&trace.Reset{}, &trace.Halted{}, &trace.Stop{})
		}},
		{"stop for an earlier error", "no cause", func(s *script) {
			r := s.send(s.write())
			s.complete(r, statusWriteFault)
			s.end(r, trace.Failed)
			s.add(&trace.Stop{})
		}},
		{"stop for the log's storage", "", func(s *script) { s.add(&trace.Fault{Class: trace.LogFault}, &trace.Stop{}) }},
		{"stop for an earlier mediator's fault", "no cause", func(s *script) {
			s.add(&trace.Fault{Class: trace.LogFault}, &trace.Stop{}, &trace.Crash{})
			s.boot()
			s.add(&trace.Stop{})
		}},
		{"stop for a record that the log refused", "no cause", func(s *script) {
			s.complete(s.send(s.write()), 0)
			s.refuseAppend()
			s.add(&trace.Stop{})
		}},
		{"stop for a failed reset", "", func(s *script) { s.add(fault, &trace.Reset{}, &trace.Stop{}) }},
		{"stop that a jam happens to follow", "no cause", func(s *script) { s.add(&trace.Reset{}, &trace.Stop{}) }},
		{"impatient reset", "gave up on a reset after 999ms", func(s *script) {
			s.Setup.ReadyTimeout = time.Second
			s.add(fault, &trace.Reset{})
			s.wait(999 * time.Millisecond)
			s.add(&trace.Stop{})
		}},
		{"failed start", `failed to start though the trace shows no cause: "no"`, func(s *script) { s.add(&trace.Crash{}, &trace.StartFailed{Cause: "no"}) }},
		{"failed start in a jam", "", func(s *script) { s.add(&trace.Crash{}, &trace.Reset{}, &trace.StartFailed{}) }},

		{"early reset", "no command had timed out", timeOut(scriptTimeout - 1)},
		{"timely reset", "", timeOut(scriptTimeout)},
		{"late reset", "with no reset", timeOut(scriptTimeout + 1)},
		{"reset for a fault", "", func(s *script) { s.add(fault); s.resetDropping() }},
		{"two resets for a fault", "it had not failed", func(s *script) { s.add(fault); s.resetDropping(); s.resetDropping() }},
		{"reset before a hung command's timeout", "it had not failed", func(s *script) {
			s.add(&trace.Fault{Name: "hang", Class: trace.ControllerFault})
			timeOut(scriptTimeout - 1)(s)
		}},
		{"reset for a command that has completed", "lay unread", func(s *script) {
			r := s.send(s.write())
			s.wait(scriptTimeout)
			s.add(&trace.Unread{ID: decode(&r.sent.Command).id})
			s.resetDropping(r)
		}},
		{"timeout inside a stall", "", func(s *script) {
			r := s.send(s.write())
			s.wait(2 * scriptTimeout)
			s.add(&trace.Fault{Class: trace.Stall})
			s.resetDropping(r)
			s.end(r, trace.Failed)
		}},

		{"early handover", "handed over before its deadline", handOver(scriptDeadline - 1)},
		{"timely handover", "", handOver(scriptDeadline)},
		{"late handover", "neither ended nor handed over", handOver(scriptDeadline + 1)},
		{"handover for a detach", "", handOver(0, &trace.Detach{Driver: 1, Panic: "hostile"}, &trace.Attach{Driver: 1})},
		{"handover for a budget", "", handOver(0, &trace.Observe{Driver: 1, Request: 1, Reason: trace.OverBudget})},
		{"handover for a forfeit", "", handOver(0, &trace.Fault{Class: trace.Forfeit, Request: 1})},
		{"handover for another's forfeit", "handed over before", handOver(0, &trace.Fault{Class: trace.Forfeit, Request: 2})},
		{"forfeit ignored", "could no longer work on request 1", func(s *script) {
			s.Setup.MessageBudget = 100
			r := s.write()
			s.add(&trace.Fault{Class: trace.Forfeit, Request: 1})
			s.wait(1)
			s.end(r, trace.NotStarted)
		}},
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
		{"fallback over budget for another request", "fallback driver 2 could have", func(s *script) {
			s.Setup.MessageBudget, s.Setup.ProposalBudget = 100, 1
			s.add(fallback, &trace.Strike{Driver: 2})
			other := s.write()
			s.wait(scriptDeadline)
			s.handTo(other, 2)
			s.add(&trace.Observe{Driver: 2, Request: other.Request, Reason: trace.OverBudget})
			s.end(other, trace.NotStarted)
			giveUp()(s)
		}},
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

func TestARequestGoesToTheRightDriver(t *testing.T) {
	forDriver := func(s *script, id trace.DriverID) *scriptRequest {
		s.Setup.MaxPending = 8
		s.add(&trace.Attach{Driver: 2}, &trace.Attach{Driver: 3})
		return s.submit(trace.Submit{Op: trace.Flush, Driver: id})
	}
	refused := func(gone trace.DriverID) func(*script) {
		return func(s *script) {
			forDriver(s, 1)
			s.add(&trace.Detach{Driver: gone}, &trace.Submit{Request: 9, Op: trace.Flush, Driver: 2}, &trace.Refusal{Request: 9})
		}
	}
	runScripts(t, Progress, BlameMediator, []scriptCase{
		{"to another", "for driver 2, yet went to driver 1", func(s *script) { forDriver(s, 2) }},
		{"handed to one that is no fallback", "neither its successor", func(s *script) { r := forDriver(s, 1); s.wait(scriptDeadline); s.handTo(r, 2) }},
		{"handed to a successor", "", func(s *script) {
			r := forDriver(s, 1)
			s.add(&trace.Detach{Driver: 1}, &trace.Attach{Driver: 4})
			s.handTo(r, 4)
		}},
		{"refused with its driver gone", "", refused(2)},
		{"refused with another driver gone", "refused though the trace shows no cause", refused(3)},
	})
}

func TestDriversAreToldAllThatTheyNeed(t *testing.T) {
	const tick = 20 * time.Millisecond
	// piece has one of a request's commands end, and time move on after the notices.
	piece := func(notices ...trace.Event) func(*script) {
		return func(s *script) {
			s.Setup.TickInterval = tick
			r := s.long()
			s.add(&trace.Attach{Driver: 2}, &trace.Submit{Request: 9, Op: trace.Flush}, &trace.Dispatch{Driver: 2, Request: 9})
			s.carry(s.piece(r, 0, 64))
			s.add(notices...)
			s.wait(1)
			s.add(&trace.Wake{})
		}
	}
	progress, tickOther := &trace.Progress{Driver: 1, Request: 1, Done: 64}, &trace.Tick{Driver: 2}
	waitForTick := func(d time.Duration) func(*script) {
		return func(s *script) { s.Setup.TickInterval = tick; s.write(); s.wait(d); s.add(&trace.Tick{Driver: 1}) }
	}
	runScripts(t, Progress, BlameMediator, []scriptCase{
		{"all", "", piece(progress, tickOther)},
		{"no progress", "was not told that a command of request 1 had ended", piece(tickOther)},
		{"no tick", "driver 2 got no tick", piece(progress)},
		{"ended too soon", "by what it was told it owned 0", piece(&trace.Progress{Driver: 1, Request: 1, Done: 64, Ended: true}, tickOther)},
		{"no dispatch", "had never been told of it", func(s *script) {
			s.Setup.TickInterval = tick
			s.add(&trace.Submit{Request: 1, Op: trace.Flush, Driver: 1}, &trace.Result{Request: 1, Outcome: trace.NotStarted})
		}},
		{"timely tick", "", waitForTick(tick)},
		{"late tick", "without a tick", waitForTick(tick + 1)},
		{"failed controller overlooked", "on a failed controller", func(s *script) {
			s.Setup.TickInterval = tick
			s.send(s.write())
			s.add(&trace.Fault{Name: "fatal", Class: trace.ControllerFault})
			s.wait(tick + 1)
			s.add(&trace.Wake{})
		}},
		{"message budget overlooked", "had sent its budget of 2 messages", func(s *script) {
			s.Setup.TickInterval, s.Setup.MessageBudget = tick, 2
			refused := &trace.Observe{Driver: 1, Request: 7, Reason: trace.NotPermitted}
			s.add(refused, refused, &trace.Wake{}, refused, refused, refused)
		}},
	})
	runScripts(t, Tokens, BlameMediator, []scriptCase{
		{"untrue progress", "had 63 blocks done", piece(&trace.Progress{Driver: 1, Request: 1, Done: 63}, tickOther)},
		{"misinformed", "a lie", func(s *script) { s.add(&trace.Misconduct{Kind: trace.Misinformed, What: "a lie"}) }},
	})
}

func TestTheMediatorIsBlamedFirst(t *testing.T) {
	idle := &trace.Idle{}
	blames := func(play func(*script)) (all []string) {
		s := newScript()
		play(s)
		for _, v := range Trace(&s.Trace, Options{}).Violations {
			all = append(all, fmt.Sprint(v.Check, " ", v.Blame))
		}
		return all
	}
	require.Equal(t, []string{"tokens mediator", "progress mediator"}, blames(func(s *script) {
		s.write()
		s.add(&trace.Misconduct{Kind: trace.Misinformed}, idle, idle, idle)
	}), "a driver that was misled")
	require.Equal(t, []string{"panic mediator", "progress driver"}, blames(func(s *script) { s.write(); s.add(idle, idle, idle, &trace.Panic{}) }))
	require.Equal(t, []string{"progress mediator"}, blames(func(s *script) { s.write(); s.add(idle, idle, idle, &trace.End{}) }), "one check, two parties")
}
