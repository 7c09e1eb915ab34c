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

func TestAWrongProposalIsAnIncidentAndTheFallbackServesAtOnce(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: misdirected})
	first := s.primary
	require.NoError(t, s.serve(writeAt(trigger)))
	incident := s.onlyIncident(WrongProposal)
	require.Equal(t, []string{"faulty", "abc", "lba"}, []string{incident.Driver, incident.SHA256, incident.Verdict.Field})
	require.NotEmpty(t, incident.Verdict.Clause)
	require.Equal(t, []uint64{uint64(trigger), 7}, []uint64{incident.Verdict.Want, incident.Verdict.Got})
	require.Equal(t, trigger, incident.Request.LBA)
	require.Zero(t, incident.Verdict.Token)

	require.NoError(t, s.serve(writeAt(trigger)))
	require.NoError(t, s.serve(writeAt(1)))
	require.Same(t, first, s.primary)
	counts := s.counters()
	require.Equal(t, []uint64{2, 1, 2, 2}, []uint64{counts.Incidents, counts.Suppressed, counts.Handovers, counts.Rejections[driver.Mismatch]})
}

func TestEachKindOfRefusalNamesItsRequest(t *testing.T) {
	observing := faulty{onEvent: func(event driver.Event, out driver.Sender) bool {
		if o, ok := event.(*driver.Observation); ok && o.Request == 2 {
			out.Observe(2)
			return false
		}
		return true
	}}
	for _, c := range []struct {
		Driver
		kind   IncidentKind
		reason driver.Reason
	}{
		{wrongAtTrigger(func(p *driver.Proposal) { p.Request = 1; p.Command.SetLBA(7) }), WrongProposal, driver.Mismatch},
		{wrongAtTrigger(func(p *driver.Proposal) { p.Command.SetID(200) }), WrongProposal, driver.NotPermitted},
		{wrongAtTrigger(func(p *driver.Proposal) { p.Side = make([]byte, 1<<20) }), WrongProposal, driver.Malformed},
		{wrongAtTrigger(func(p *driver.Proposal) { p.Token[0]++ }), WrongProposal, driver.Forged},
		{observing.driver(), Stall, driver.OverBudget},
	} {
		s := newStepper(t, model.Config{}, Config{Driver: c.Driver})
		s.start(writeAt(1))
		require.NoError(t, s.serve(writeAt(trigger)))
		incident := s.onlyIncident(c.kind)
		require.Equal(t, c.reason, incident.Verdict.Reason)
		require.Equal(t, trigger, incident.Request.LBA, c.reason)
		require.Equal(t, uint64(1), s.counters().Handovers)
	}
}

func TestALostRaceIsNoIncident(t *testing.T) {
	var (
		s    *stepper
		late driver.Proposal
	)
	// It asks about a request that has ended, and offers a token that died too long ago for the mediator to remember.
	tardy := faulty{
		onEvent: func(event driver.Event, out driver.Sender) bool {
			if o, ok := event.(*driver.Observation); ok && late.Request == 0 {
				late = driver.Proposal{Request: o.Request, Token: o.Token}
			} else if d, ok := event.(*driver.Dispatch); ok && d.LBA == trigger {
				out.Observe(late.Request)
				out.Propose(&late)
			}
			return true
		},
	}
	s = newStepper(t, model.Config{}, Config{Driver: tardy.driver(), Config: mediator.Config{Limits: mediator.Limits{Depth: 2}}})
	for lba := range nvme.LBA(100) {
		s.queue.add(new(writeAt(lba % 3)))
	}
	s.rest()
	s.completeAll()
	require.NoError(t, s.serve(writeAt(trigger)))
	require.Subset(t, s.counters().Rejections, map[driver.Reason]uint64{driver.Forged: 1, driver.NotPermitted: 1})
	require.Positive(t, s.counters().Rejections[driver.Stale])
	require.Empty(t, s.raised)
}

func TestAFloodIsACrash(t *testing.T) {
	flooding := faulty{onEvent: func(event driver.Event, out driver.Sender) bool {
		if _, isHello := event.(*driver.Hello); !isHello {
			out.Observe(99)
		}
		return false
	}}
	s := newStepper(t, model.Config{}, Config{Driver: flooding.driver()})
	require.NoError(t, s.serve(writeAt(1)))
	require.Contains(t, s.onlyIncident(Crash).Detail, "more messages than its budget")
}

func TestAFloodOfForgeriesIsACrash(t *testing.T) {
	forging := faulty{onEvent: func(event driver.Event, out driver.Sender) bool {
		for i := 0; subjectOf(event) != 0 && i <= maxRefusals; i++ {
			out.Propose(new(driver.Proposal))
		}
		return false
	}}
	s := newStepper(t, model.Config{}, Config{Driver: forging.driver()})
	require.NoError(t, s.serve(writeAt(1)))
	require.Len(t, s.raised, 2)
	require.Contains(t, s.raised[1].Detail, "over 256 messages of one step refused")
}

func TestAnIncidentsTextIsBounded(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: atTrigger(func() { panic(strings.Repeat("x", 8<<20)) })})
	require.NoError(t, s.serve(writeAt(trigger)))
	incident := s.onlyIncident(Crash)
	require.Len(t, incident.Detail, maxTextBytes)
	require.Less(t, len(incident.Scenario), 4*maxTextBytes)
}

func TestTheRateOfIncidentsIsBounded(t *testing.T) {
	var different, alike limiter
	var admitted, repeated int
	for now := time.Duration(0); now < time.Hour; now += 100 * time.Millisecond {
		if different.admits(likeness{clause: now.String()}, now) {
			admitted++
		}
		if alike.admits(likeness{}, now) {
			repeated++
		}
		if now == time.Second {
			require.Equal(t, incidentBurst, admitted)
			require.True(t, alike.admits(likeness{field: "another"}, now), "repeats must not hide a new cause")
		}
	}
	require.Equal(t, incidentBurst-1+int(time.Hour/incidentInterval), admitted)
	require.Equal(t, int(time.Hour/repeatInterval), repeated)
	require.LessOrEqual(t, len(different.recent), int(repeatInterval/incidentInterval))
}
