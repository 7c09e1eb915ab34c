package mediator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// letdowns are the ways in which an owner loses a request.
var letdowns = map[string]func(*rig, job){
	"deadline": func(r *rig, _ job) { r.clock.Sleep(defaults.Deadline) },
	"detach":   func(_ *rig, j job) { j.port.Detach() },
	"observations": func(r *rig, j job) {
		for range defaults.ObservationBudget {
			r.observe(j)
		}
		r.requireReason(driver.OverBudget, j.tryObserve())
	},
	"proposals": func(r *rig, j job) {
		for range defaults.ProposalBudget {
			r.refuse(r.plan(j).at(1), driver.Mismatch)
		}
		r.refuse(r.plan(j), driver.OverBudget)
	},
	"messages": func(r *rig, j job) {
		for range defaults.MessageBudget {
			r.requireReason(driver.NotPermitted, j.port.Observe(0, new(driver.Observation)))
		}
		r.requireReason(driver.OverBudget, j.tryObserve())
	},
}

func TestWithNoFallbackARequestEndsWithWhatIsKnown(t *testing.T) {
	for name, letDown := range letdowns {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mediator.Config{})
			j := r.submit(write(100, 8))
			letDown(r, j)
			r.requireNoResult()
			require.NoError(t, r.Poll())
			r.requireEnd(j, mediator.NotStarted, 0)
			require.Empty(t, r.bus.sent)

			j = r.submitTo(r.Attach(), write(100, 2*pieceBlocks))
			r.succeed(r.start(j))
			letDown(r, j)
			require.NoError(t, r.Poll())
			r.requireEnd(j, mediator.Short, pieceBlocks)
		})
	}
}

func TestTheFallbackGetsAWholeBudgetAndDeadlineOnce(t *testing.T) {
	for name, letDown := range letdowns {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mediator.Config{})
			fallback := r.AttachFallback()
			handOver := func(j job) job {
				letDown(r, j)
				require.NoError(t, r.Poll())
				r.requireNoResult()
				require.Equal(t, r.clock.now+defaults.Deadline, drain[driver.Dispatch](fallback)[0].Deadline)
				require.Equal(t, []driver.Progress{{Request: j.ID, Ended: true}}, drain[driver.Progress](j.port))
				require.NotEqual(t, driver.Accepted, j.tryObserve())
				return j.via(fallback)
			}
			r.serve(handOver(r.submit(write(100, 8))))

			j := handOver(r.submitTo(r.Attach(), write(100, 8)))
			letDown(r, j)
			require.NoError(t, r.Poll())
			r.requireEnd(j, mediator.NotStarted, 0)
		})
	}
}

func TestAHandoverVoidsTheToken(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{TokenLifetime: time.Hour}))
	fallback := r.AttachFallback()
	p := r.plan(r.submit(write(100, 8)))
	require.NoError(t, r.pollAfter(defaults.Deadline))
	r.refuse(p, driver.Superseded)
	r.refuse(p.via(fallback), driver.Forged)
}

func TestADeadlineWaitsForTheOutstandingCommand(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{Deadline: time.Second}))
	j := r.submit(write(100, 2*pieceBlocks))
	command := r.start(j)
	require.NoError(t, r.pollAfter(time.Second))
	r.requireNoResult()
	wakeAt, _ := r.NextWake()
	require.Greater(t, wakeAt, r.clock.now, "a deadline that must wait does not spin the host")
	r.succeed(command)
	r.requireEnd(j, mediator.Short, pieceBlocks)
}

func TestSleepingUntilNextWakeMissesNoTimer(t *testing.T) {
	const ms = time.Millisecond
	r := newRig(t, limited(mediator.Limits{TickInterval: 4 * ms, CommandTimeout: 6 * ms, Deadline: 11 * ms}))
	began := r.clock.now
	r.start(r.submit(write(100, 8)))
	r.submit(write(200, 8))
	var wakes []time.Duration
	var ticks int
	for wakeAt, pending := r.NextWake(); pending; wakeAt, pending = r.NextWake() {
		require.NoError(t, r.pollAfter(wakeAt-r.clock.now))
		wakes = append(wakes, (wakeAt - began).Truncate(ms))
		ticks += len(drain[driver.Tick](r.port))
	}
	require.Equal(t, []time.Duration{4 * ms, 6 * ms, 10 * ms, 11 * ms}, wakes)
	require.Equal(t, 3, ticks, "one at each wake that leaves the driver a request")
}

func TestWaitingAndLostRacesCostNoObservations(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{ObservationBudget: 1}))
	j := r.submit(write(100, 2*pieceBlocks))
	for range 3 {
		p, rival := r.plan(j), r.submit(write(100, 8))
		command := r.start(rival)
		r.refuse(p, driver.Stale)
		require.True(t, r.observe(j).Busy)
		r.succeed(command)
		r.requireEnd(rival, mediator.OK, 8)
	}
	r.succeed(r.start(j))
	r.serve(j) // each piece has a budget of its own
}

func TestADriverCannotRenewItsOwnMessageBudget(t *testing.T) {
	const budget = 8
	r := newRig(t, limited(mediator.Limits{ProposalBudget: 1, MessageBudget: budget}))
	j := r.submit(write(100, 8))
	r.start(j)
	r.refuse(r.plan(j), driver.NotPermitted)
	r.refuse(r.plan(j), driver.OverBudget)
	// The request is over its budget, but stays until its command ends.
	for range 2 * budget {
		require.NoError(t, r.Poll())
		r.requireReason(driver.OverBudget, j.tryObserve())
	}
	require.ErrorIs(t, r.Submit(mediator.Request{ID: 2, Op: driver.Flush}, r.port), mediator.ErrNoDriver)
}

func TestReplaceUnderLoadGivesTheNewDriverNothing(t *testing.T) {
	r := newRig(t, mediator.Config{})
	running, planned := r.submit(write(100, 2*pieceBlocks)), r.submit(write(200, 8))
	bystander := r.plan(r.submitTo(r.Attach(), write(300, 8)))
	bystander.Command.SetID(5)
	command, old := r.start(running), r.plan(planned)

	successor := r.port.Replace()
	require.Len(t, drain[driver.Dispatch](successor), 2)
	r.refuse(old, driver.OverBudget)
	r.refuse(old.via(successor), driver.Forged)
	r.refuse(r.plan(running.via(successor)), driver.NotPermitted)
	r.accept(bystander)

	r.succeed(command)
	r.refuse(r.plan(running.via(successor)).at(100), driver.Mismatch)
	r.serve(running.via(successor))
	r.serve(planned.via(successor))
}

func TestTheFallbacksSuccessorIsTheFallback(t *testing.T) {
	r := newRig(t, mediator.Config{})
	successor := r.AttachFallback().Replace()
	r.serve(r.submitTo(nil, write(100, 8)).via(successor))
}

func TestADriverThatNeverDrainsItsEventsIsRetired(t *testing.T) {
	const maxPending, eventsPerRequest = 4, 2
	r := newRig(t, limited(mediator.Limits{MaxPending: maxPending}))
	fallback := r.AttachFallback()
	for range 4 * maxPending / eventsPerRequest {
		r.serve(r.submit(write(100, 8)))
	}
	j := r.submit(write(100, 8))
	r.requireReason(driver.OverBudget, j.tryObserve())
	require.NoError(t, r.Poll())
	r.serve(j.via(fallback))
	require.Len(t, drain[driver.Progress](r.port), 4*maxPending/eventsPerRequest)
}
