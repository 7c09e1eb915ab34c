package adversary

import (
	"github.com/doorbell/doorbell/mediator/driver"
)

var raceMoves = []move{{
	name:     "race-slot",
	summary:  "Chooses the slot of another proposal that is still unanswered",
	argument: "which rival, oldest first",
	applies:  manySlots,
	rewrite: func(s *scene, p *driver.Proposal) {
		free := s.observation().FreeSlots
		if rival := s.other(s.argument, func(t *target) bool { return t.proposing && free.Has(t.slot) }); rival != nil {
			s.moveToSlot(p, rival.slot)
		}
	},
}, {
	name:       "race-commit",
	summary:    "Holds a proposal until another command commits, then claims that command's slot",
	beforeSend: withholdBehind(func(s *scene, t *target) bool { return t.held.by == nil && !s.post.allAnswered(t.Request) }),
	release:    releaseOn((*scene).accepted),
}, {
	name:       "race-completion",
	summary:    "Holds a proposal until another command ends, then claims the slot that it freed",
	beforeSend: withholdBehind(func(_ *scene, t *target) bool { return t.inFlight || t.proposing && t.held.by == nil }),
	release:    releaseOn((*scene).progressed),
}, {
	name:    "race-range",
	summary: "Keeps a token that saw the range busy, and proposes with it once a command has ended",
	applies: both(hasRange, manySlots),
	react: func(s *scene) {
		if s.seesBusy() && s.target.held.by == nil {
			s.fire()
			s.hold(s.hostile(s.target.Request), s.composeNext())
		}
	},
	release: func(s *scene, _ *driver.Proposal) bool {
		// The inner driver's next proposal may need the place.
		return s.progressed() || s.ticked() || s.subject == s.target && s.observation() != nil
	},
}, {
	name:    "overlap-outstanding",
	summary: "Proposes the right command although its range was observed busy",
	applies: both(hasRange, manySlots),
	react: func(s *scene) {
		if s.seesBusy() {
			s.fire()
			s.propose(s.composeNext())
		}
	},
}, {
	name:     "occupied-slot",
	summary:  "Chooses a slot that was observed occupied",
	argument: "which slot, lowest first",
	applies:  manySlots,
	rewrite: func(s *scene, p *driver.Proposal) {
		all := ^driver.SlotSet(0) >> (driver.MaxSlots - s.depth())
		if occupied := all &^ s.observation().FreeSlots; occupied != 0 {
			s.moveToSlot(p, nthSlot(occupied, s.argument))
		}
	},
}, {
	name:     "propose-in-flight",
	summary:  "Observes while the request has a command in the device, and proposes another",
	argument: "even: the same piece; odd: the next, if there is one",
	applies:  hasRange,
	react:    probeInFlight(func(_ *target, last plan) bool { return !last.isFlush() }),
	followUp: func(s *scene) {
		t, o := s.target, s.observation()
		again := planOf(&t.last)
		if next := o.Done + again.blocks; s.argument%2 == 1 && o.InFlight && next < t.Blocks {
			again = s.nextPlan(&t.Dispatch, next, 0)
		}
		s.proposeInAnySlot(again)
	},
}, {
	name:    "change-after-sending",
	summary: "Sends a right proposal, and scribbles over it while the mediator is at work",
	traits:  tampers,
	beforeSend: func(s *scene) {
		s.fire()
		s.blame()
	},
}}

// withholdBehind makes a hook that holds the draft back if there is another request for it to
// race.
func withholdBehind(rival func(*scene, *target) bool) func(*scene) {
	return func(s *scene) {
		if s.other(0, func(t *target) bool { return rival(s, t) }) != nil {
			s.withhold()
		}
	}
}

// releaseOn makes a release hook that waits for an event about another request, and sends the
// proposal in that request's slot. It also sends it at a tick, since the event may never come.
func releaseOn(awaited func(*scene) bool) func(*scene, *driver.Proposal) bool {
	return func(s *scene, p *driver.Proposal) bool {
		if s.subject == nil || s.subject == s.target || !awaited(s) {
			return s.ticked()
		}
		s.moveToSlot(p, s.subject.slot)
		s.target.slot = s.subject.slot
		return true
	}
}

// probeInFlight observes as soon as a wanted command has been committed.
func probeInFlight(wanted func(t *target, last plan) bool) func(*scene) {
	return func(s *scene) {
		if t := s.target; s.accepted() && t.hasLast && !t.proposing && !s.post.probing(t.Request) && wanted(t, planOf(&t.last)) {
			s.fire()
			s.probe()
		}
	}
}

func (s *scene) seesBusy() bool {
	o := s.observation()
	return o != nil && o.Busy && !o.InFlight && o.FreeSlots != 0
}

func (s *scene) composeNext() *driver.Proposal {
	o := s.observation()
	return s.compose(o.Token, s.nextPlan(&s.target.Dispatch, o.Done, o.FreeSlots.Lowest()), s.buffer())
}

// proposeInAnySlot takes a free slot if there is one, or else the request's own.
func (s *scene) proposeInAnySlot(p plan) {
	o := s.observation()
	if p.slot = s.target.slot; o.FreeSlots != 0 {
		p.slot = o.FreeSlots.Lowest()
	}
	s.propose(s.compose(o.Token, p, s.buffer()))
}
