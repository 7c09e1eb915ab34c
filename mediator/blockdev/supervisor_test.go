package blockdev

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestACrashedDriversRequestsGoToTheFallbackUntilItIsRestarted(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: crashing})
	inFlight := s.start(writeAt(1))
	require.NoError(t, s.serve(writeAt(trigger)), "no time has passed")
	s.requireOK(inFlight)
	incident := s.onlyIncident(Crash)
	require.Equal(t, trigger, incident.Request.LBA)
	require.Contains(t, incident.Detail, "oops")

	require.NoError(t, s.serve(writeAt(2)))
	at, due := s.nextLook(s.isBusy())
	require.True(t, due)
	require.Equal(t, firstBackoff, at)
	s.wait(firstBackoff)
	require.NoError(t, s.serve(writeAt(3)))
	counts := s.counters()
	require.Equal(t, []uint64{2, 1, 1}, []uint64{counts.Handovers, counts.Diverted, counts.Restarts})
	_, due = s.nextLook(s.isBusy())
	require.False(t, due)
}

func TestRestartsSlowDownUntilTheDriverHasLasted(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: crashing})
	downtime := func() time.Duration {
		require.NoError(t, s.serve(writeAt(trigger)))
		crashedAt := s.clock.now
		for s.primary == nil {
			s.wait(firstBackoff)
		}
		return s.clock.now - crashedAt
	}
	for i := range 12 {
		require.Equal(t, min(firstBackoff<<i, maxBackoff), downtime())
	}
	s.wait(maxBackoff)
	require.Equal(t, firstBackoff, downtime())
}

func TestARequestThatNoDriverCanServeFailsWithTheReason(t *testing.T) {
	for _, c := range []struct {
		both Driver
		is   error
		says string
	}{
		{crashing, mediator.ErrRetired, "retired"},
		{neglectful, mediator.ErrRetired, "retired"},
		{misdirected, mediator.ErrOverBudget, `the field "lba"`},
	} {
		s := newStepper(t, model.Config{}, Config{Driver: c.both, Fallback: c.both})
		doomed := s.start(writeAt(trigger))
		s.wait(10 * time.Second)
		require.ErrorIs(t, doomed.Err, c.is)
		require.ErrorContains(t, doomed.Err, c.says)
		require.Empty(t, s.log.intents)
		require.False(t, s.raised[0].IsFallback)
		require.True(t, s.raised[1].IsFallback)
		require.NoError(t, s.serve(writeAt(1)))
	}
}

func TestARequestOutlivesOneCrashOfTheFallback(t *testing.T) {
	crashes := 1
	once := faulty{onProposal: func(*driver.Proposal) bool {
		if crashes--; crashes >= 0 {
			panic("oops")
		}
		return true
	}}
	s := newStepper(t, model.Config{}, Config{Driver: crashing, Fallback: once.driver()})
	require.NoError(t, s.serve(writeAt(trigger)))
	require.Equal(t, uint64(1), s.counters().Restarts)
}

func TestAFallbackThatCannotStartIsNotRestartedInATightLoop(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Fallback: Driver{New: func() driver.Driver { panic("no") }}})
	s.wait(time.Minute)
	require.InDelta(t, time.Minute/maxFallbackBackoff, s.counters().Restarts, 5)
	at, due := s.nextLook(s.isBusy())
	require.True(t, due && at > s.clock.now && at <= s.clock.now+maxFallbackBackoff)
	require.NoError(t, s.serve(writeAt(1)))
}

func (s *stepper) closed() string {
	var names []string
	for _, d := range s.closes {
		names = append(names, d.Name)
	}
	return strings.Join(names, " ")
}

func TestASwapTakesEffectOnlyIfTheNewDriverStarts(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: misdirected, Fallback: Driver{Name: "fallback"}})
	inFlight, old := s.start(writeAt(1)), s.primary

	broken := s.swap(Driver{Name: "broken", New: func() driver.Driver { panic("no") }})
	s.wait(time.Second)
	require.ErrorContains(t, broken.startErr, "panicked: no")
	require.Same(t, old, s.primary)
	require.Equal(t, "broken", s.closed())
	require.Equal(t, "broken", s.onlyIncident(Crash).Driver)

	mended := s.swap(Driver{Name: "mended"})
	require.Same(t, old, s.serving())
	s.rest()
	require.NoError(t, mended.startErr)
	require.Equal(t, "broken faulty", s.closed())
	require.NoError(t, s.serve(writeAt(trigger)))
	s.requireOK(inFlight)
	counts := s.counters()
	require.Equal(t, []uint64{1, 1, 0, 0}, []uint64{counts.Swaps, counts.Incidents, counts.Restarts, counts.Diverted})

	s.swap(Driver{Name: "late"})
	require.NoError(t, s.mediator.Close())
	s.rest()
	require.ElementsMatch(t, strings.Fields("broken faulty mended late fallback"), strings.Fields(s.closed()))
}

func TestASwapEndsTheBackoffOfADriverThatIsDown(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: crashing})
	require.NoError(t, s.serve(writeAt(trigger)))
	s.clock.Sleep(firstBackoff)
	s.work() // which begins the restart
	s.swap(Driver{Name: "mended"})
	s.rest()
	require.Equal(t, "mended", s.primary.program.Name)
	require.Equal(t, "faulty", s.closed())
	require.Len(t, s.running, 2)
}

func TestNoDriverCanCutARequestIntoManyCommands(t *testing.T) {
	halving := faulty{onProposal: func(p *driver.Proposal) bool {
		p.Command.SetBlocks(p.Command.Blocks() / 2)
		return true
	}}
	s := newStepper(t, model.Config{MaxZeroesPages: 4}, Config{Driver: halving.driver()})
	require.NoError(t, s.serve(Request{Op: driver.WriteZeroes, Length: 10 * 4 * nvme.PageBytes}))
	require.Len(t, s.log.intents, 10)
	require.Equal(t, "len", s.onlyIncident(WrongProposal).Verdict.Field)
}
