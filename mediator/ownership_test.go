package mediator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// waysToLoseARequest each make the mediator take a request away from its driver.
var waysToLoseARequest = map[string]func(*testMediator, submission){
	"deadline": func(m *testMediator, _ submission) { m.clock.Sleep(defaults.Deadline) },
	"detach":   func(_ *testMediator, req submission) { req.port.Detach() },
	"observations": func(m *testMediator, req submission) {
		for range defaults.ObservationBudget {
			m.observe(req)
		}
		m.requireReason(driver.OverBudget, req.tryObserve())
	},
	"proposals": func(m *testMediator, req submission) {
		for range defaults.ProposalBudget {
			m.refuse(m.draft(req).at(1), driver.Mismatch)
		}
		m.refuse(m.draft(req), driver.OverBudget)
	},
	"messages": func(m *testMediator, req submission) {
		for range defaults.MessageBudget {
			m.requireReason(driver.NotPermitted, req.port.Observe(0, new(driver.Observation)))
		}
		m.requireReason(driver.OverBudget, req.tryObserve())
	},
}

func TestWithNoFallbackARequestEndsWithWhatIsKnown(t *testing.T) {
	for name, loseRequest := range waysToLoseARequest {
		t.Run(name, func(t *testing.T) {
			m := newMediator(t, mediator.Config{})
			req := m.submit(write(100, 8))
			loseRequest(m, req)
			m.requireNoResult()
			require.NoError(t, m.Poll())
			m.requireEnd(req, mediator.NotStarted, 0)
			require.Empty(t, m.bus.sent)

			req = m.submitTo(m.Attach(), write(100, 2*pieceBlocks))
			m.succeed(m.start(req))
			loseRequest(m, req)
			require.NoError(t, m.Poll())
			m.requireEnd(req, mediator.Short, pieceBlocks)
		})
	}
}

func TestTheFallbackGetsAWholeBudgetAndDeadlineOnce(t *testing.T) {
	for name, loseRequest := range waysToLoseARequest {
		t.Run(name, func(t *testing.T) {
			m := newMediator(t, mediator.Config{})
			fallback := m.AttachFallback()
			handOver := func(req submission) submission {
				loseRequest(m, req)
				require.NoError(t, m.Poll())
				m.requireNoResult()
				require.Equal(t, m.clock.now+defaults.Deadline, drain[driver.Dispatch](fallback)[0].Deadline)
				require.Equal(t, []driver.Progress{{Request: req.ID, Ended: true}}, drain[driver.Progress](req.port))
				require.NotEqual(t, driver.Accepted, req.tryObserve())
				return req.via(fallback)
			}
			m.serve(handOver(m.submit(write(100, 8))))

			req := handOver(m.submitTo(m.Attach(), write(100, 8)))
			loseRequest(m, req)
			require.NoError(t, m.Poll())
			m.requireEnd(req, mediator.NotStarted, 0)
		})
	}
}

func TestAHandoverVoidsTheToken(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{TokenLifetime: time.Hour}))
	fallback := m.AttachFallback()
	p := m.draft(m.submit(write(100, 8)))
	require.NoError(t, m.pollAfter(defaults.Deadline))
	m.refuse(p, driver.Superseded)
	m.refuse(p.via(fallback), driver.Forged)
}

func TestADeadlineWaitsForTheOutstandingCommand(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{Deadline: time.Second}))
	req := m.submit(write(100, 2*pieceBlocks))
	command := m.start(req)
	require.NoError(t, m.pollAfter(time.Second))
	m.requireNoResult()
	wakeAt, _ := m.NextWake()
	require.Greater(t, wakeAt, m.clock.now, "a deadline that must wait does not spin the host")
	m.succeed(command)
	m.requireEnd(req, mediator.Short, pieceBlocks)
}

func TestSleepingUntilNextWakeMissesNoTimer(t *testing.T) {
	const ms = time.Millisecond
	m := newMediator(t, withLimits(mediator.Limits{TickInterval: 4 * ms, CommandTimeout: 6 * ms, Deadline: 11 * ms}))
	began := m.clock.now
	m.start(m.submit(write(100, 8)))
	m.submit(write(200, 8))
	var wakes []time.Duration
	var ticks int
	for wakeAt, pending := m.NextWake(); pending; wakeAt, pending = m.NextWake() {
		require.NoError(t, m.pollAfter(wakeAt-m.clock.now))
		wakes = append(wakes, (wakeAt - began).Truncate(ms))
		ticks += len(drain[driver.Tick](m.port))
	}
	require.Equal(t, []time.Duration{4 * ms, 6 * ms, 10 * ms, 11 * ms}, wakes)
	require.Equal(t, 3, ticks, "one at each wake that leaves the driver a request")
}

func TestWaitingAndLostRacesCostNoObservations(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{ObservationBudget: 1}))
	req := m.submit(write(100, 2*pieceBlocks))
	for range 3 {
		p, rival := m.draft(req), m.submit(write(100, 8))
		command := m.start(rival)
		m.refuse(p, driver.Stale)
		require.True(t, m.observe(req).Busy)
		m.succeed(command)
		m.requireEnd(rival, mediator.OK, 8)
	}
	m.succeed(m.start(req))
	m.serve(req) // each piece has a budget of its own
}

func TestADriverCannotRenewItsOwnMessageBudget(t *testing.T) {
	const budget = 8
	m := newMediator(t, withLimits(mediator.Limits{ProposalBudget: 1, MessageBudget: budget}))
	req := m.submit(write(100, 8))
	m.start(req)
	m.refuse(m.draft(req), driver.NotPermitted)
	m.refuse(m.draft(req), driver.OverBudget)
	// The request is over its budget, but stays until its command ends.
	for range 2 * budget {
		require.NoError(t, m.Poll())
		m.requireReason(driver.OverBudget, req.tryObserve())
	}
	require.ErrorIs(t, m.Submit(mediator.Request{ID: 2, Op: driver.Flush}, m.port), mediator.ErrNoDriver)
}

func TestReplaceUnderLoadGivesTheNewDriverNothing(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	running, planned := m.submit(write(100, 2*pieceBlocks)), m.submit(write(200, 8))
	bystander := m.draft(m.submitTo(m.Attach(), write(300, 8)))
	bystander.Command.SetID(5)
	command, old := m.start(running), m.draft(planned)

	successor := m.port.Replace()
	require.Len(t, drain[driver.Dispatch](successor), 2)
	m.refuse(old, driver.OverBudget)
	m.refuse(old.via(successor), driver.Forged)
	m.refuse(m.draft(running.via(successor)), driver.NotPermitted)
	m.accept(bystander)

	m.succeed(command)
	m.refuse(m.draft(running.via(successor)).at(100), driver.Mismatch)
	m.serve(running.via(successor))
	m.serve(planned.via(successor))
}

func TestTheFallbacksSuccessorIsTheFallback(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	successor := m.AttachFallback().Replace()
	m.serve(m.submitTo(nil, write(100, 8)).via(successor))
}

func TestADriverThatNeverDrainsItsEventsIsRetired(t *testing.T) {
	const maxPending, eventsPerRequest = 4, 2
	m := newMediator(t, withLimits(mediator.Limits{MaxPending: maxPending}))
	fallback := m.AttachFallback()
	for range 4 * maxPending / eventsPerRequest {
		m.serve(m.submit(write(100, 8)))
	}
	req := m.submit(write(100, 8))
	m.requireReason(driver.OverBudget, req.tryObserve())
	require.NoError(t, m.Poll())
	m.serve(req.via(fallback))
	require.Len(t, drain[driver.Progress](m.port), 4*maxPending/eventsPerRequest)
}
