package shrink

import (
	"regexp"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// A recording must stay true to its driver. Each message that is kept gets the answer
// that it got, or the run is inconclusive; and no change here takes away a command that
// was accepted or the last word on a request, which would make up a stall.

// forgetLiveDrivers drops a recording that the run would not play.
func (s *shrinker) forgetLiveDrivers() {
	if !slices.ContainsFunc(s.best.Recorded, func(name string) bool { return s.options.Drivers[name] == nil }) {
		s.best.Recorded, s.best.Messages = nil, nil
	}
}

// alike reports whether two violations differ only in their numbers. Without it, a failure could
// turn into the stall of some other request, whose recording a crash had cut short.
func alike(a, b *check.Violation) bool {
	return a.Request == b.Request && numbers.ReplaceAllString(a.Message, "") == numbers.ReplaceAllString(b.Message, "")
}

var numbers = regexp.MustCompile(`0x[0-9a-f]+|[0-9]+`)

// isolate tries the largest cuts: no order and no waiting, and then the violation's request on its own.
func (s *shrinker) isolate(request scenario.RequestID) {
	for _, keeps := range []func(scenario.Step) bool{
		func(step scenario.Step) bool { return step.Verb.Submits() && step.Request == request },
		func(step scenario.Step) bool { return step.Request == request && !ordersEvents(step) },
		func(step scenario.Step) bool { return step.Request == request || step.Request == 0 },
	} {
		isolated := s.try(func(c *scenario.Scenario) {
			c.Steps = slices.DeleteFunc(c.Steps, func(step scenario.Step) bool { return !keeps(step) })
			dropWaiting(c)
		})
		if isolated {
			return
		}
	}
}

func (s *shrinker) simplifyRecording() {
	s.try(dropWaiting)
	s.try(endAtWrongProposal)
	s.try(func(c *scenario.Scenario) {
		c.Mediator = scenario.Mediator{Depth: c.Mediator.Depth, DistrustFUA: c.Mediator.DistrustFUA}
	})
	s.try(func(c *scenario.Scenario) { c.Mediator.Clock, c.Mediator.LogSequence = 0, 0 })
	s.dropDrivers()
}

// dropWaiting takes out the cues, the proposals that lost a race, and the observations that led to no other proposal.
func dropWaiting(c *scenario.Scenario) {
	type topic struct {
		driver  scenario.DriverID
		request scenario.RequestID
	}
	var kept []scenario.Message
	nextKept := map[topic]string{}
	for _, m := range slices.Backward(c.Messages) {
		next, isFollowed := nextKept[topic{m.Driver, m.Request}]
		lostRace := m.Kind == scenario.SayPropose && wasAnswered(m, driver.Stale, driver.Busy, driver.Expired)
		idle := lostRace || m.Kind == scenario.SayObserve && next == scenario.SayObserve
		if m.Request != 0 && isFollowed && idle {
			continue
		}
		if m.Request != 0 {
			m.Cue = scenario.Cue{}
		}
		kept, nextKept[topic{m.Driver, m.Request}] = append(kept, m), m.Kind
	}
	slices.Reverse(kept)
	c.Messages = kept
}

// endAtWrongProposal drops what was said about a request after the first wrong proposal for it.
func endAtWrongProposal(c *scenario.Scenario) {
	ended := map[scenario.RequestID]bool{}
	c.Messages = slices.DeleteFunc(c.Messages, func(m scenario.Message) bool {
		wasEnded := ended[m.Request]
		isWrong := m.Kind == scenario.SayPropose && wasAnswered(m, driver.Mismatch, driver.NotPermitted, driver.Malformed, driver.Forged, driver.Replayed)
		ended[m.Request] = wasEnded || m.Request != 0 && isWrong
		return wasEnded
	})
}

func wasAnswered(m scenario.Message, reasons ...driver.Reason) bool {
	return slices.ContainsFunc(reasons, func(reason driver.Reason) bool { return reason.String() == m.Answer })
}
