package mediator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestAResultSaysWhyItIsNotOK(t *testing.T) {
	for _, c := range []struct {
		happen  func(*testMediator, submission)
		outcome mediator.Outcome
		is      error
		says    string
	}{
		{func(m *testMediator, _ submission) { m.clock.Sleep(defaults.Deadline) }, mediator.NotStarted, mediator.ErrDeadline, "deadline"},
		{func(m *testMediator, _ submission) { m.port.Detach() }, mediator.NotStarted, mediator.ErrRetired, "retired"},
		{func(m *testMediator, _ submission) { _ = m.Close() }, mediator.NotStarted, mediator.ErrStopped, "closed"},
		{func(m *testMediator, req submission) {
			m.refuse(m.draft(req).at(9), driver.Mismatch)
			m.port.Forfeit(req.ID)
		}, mediator.NotStarted, mediator.ErrOverBudget, `refused as mismatch, by the clause`},
		{func(m *testMediator, req submission) {
			m.start(req)
			m.clock.Sleep(defaults.CommandTimeout)
		}, mediator.Failed, mediator.ErrReset, "reset"},
	} {
		m := newMediator(t, mediator.Config{})
		c.happen(m, m.submit(write(0, 8)))
		_ = m.Poll() // it fails after Close
		result, cause, _ := m.CollectWithCause()
		require.Equal(t, c.outcome, result.Outcome)
		require.ErrorIs(t, cause, c.is)
		require.ErrorContains(t, cause, c.says)
	}

	m := newMediator(t, mediator.Config{})
	require.NoError(t, m.finish(m.start(m.submit(write(0, 8))), nvme.StatusCapacityExceeded))
	_, cause, _ := m.CollectWithCause()
	require.Equal(t, &mediator.CommandError{Status: nvme.StatusCapacityExceeded}, cause)
	m.succeed(m.start(m.submit(write(0, 8))))
	_, cause, ok := m.CollectWithCause()
	require.True(t, ok)
	require.NoError(t, cause)
}

func TestADriverForfeitsOnlyItsOwnRequest(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	fallback, stranger := m.AttachFallback(), m.Attach()
	forfeited, kept := m.submit(write(0, 8)), m.submit(write(8, 8))
	m.port.Forfeit(forfeited.ID)
	stranger.Forfeit(kept.ID)
	stranger.Forfeit(99)
	require.NoError(t, m.Poll())
	for id, owner := range map[driver.RequestID]*mediator.Port{forfeited.ID: fallback, kept.ID: m.port} {
		standing, _ := m.Standing(id)
		require.Same(t, owner, standing.Owner)
	}
	require.Equal(t, uint64(1), m.Counters().Handovers)
}
