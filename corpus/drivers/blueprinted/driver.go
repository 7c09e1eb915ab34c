// Package blueprinted is an NVMe driver generated from Doorbell's blueprint alone.
//
// Events only change the phases of requests. After each, one pass in order of
// arrival decides which to observe. It passes over a request that overlaps one
// already under way, since that one could only lose the race.
package blueprinted

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns a driver that has seen no event.
func New() driver.Driver { return &scheduler{} }

type phase uint8

const (
	ready     phase = iota // worth observing when there is room
	parked                 // blocked, until a Progress or a Tick
	observing              // an Observe is unanswered
	proposing              // a Propose is unanswered
	running                // its command is in the device
)

type request struct {
	driver.Dispatch
	phase phase

	// The proposal, while proposing.
	token driver.Token
	slot  driver.Slot

	// overtaken says that the news which the answer would have it wait for has
	// come already.
	overtaken bool
	// late says that a Tick has come since the Observe. Others stop waiting
	// for such a request, so that a slow message cannot idle the device.
	late bool
}

// underWay reports whether the request has a slot, or is about to take one.
func (r *request) underWay() bool {
	return r.phase == running || (r.phase == observing || r.phase == proposing) && !r.late
}

// conflicts compares whole requests, which errs on the side of waiting.
func (r *request) conflicts(other *request) bool {
	if r.Op == driver.Flush || other.Op == driver.Flush || r.Op == driver.Read && other.Op == driver.Read {
		return false
	}
	return uint64(r.LBA) < other.end() && uint64(other.LBA) < r.end()
}

func (r *request) end() uint64 { return uint64(r.LBA) + uint64(r.Blocks) }

type scheduler struct {
	encoder encoder
	// requests is in order of arrival. A slice keeps every decision deterministic.
	requests []*request
	// active is scratch space for schedule.
	active []*request
}

// Handle implements [driver.Driver].
func (s *scheduler) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		s.encoder = newEncoder(e)
	case *driver.Dispatch:
		s.forget(e.Request)
		s.requests = append(s.requests, &request{Dispatch: *e})
	case *driver.Observation:
		s.observed(e, out)
	case *driver.Verdict:
		s.judged(e)
	case *driver.Progress:
		s.progressed(e)
	case *driver.Tick:
		for _, r := range s.requests {
			r.late = true
		}
		s.wake()
	}
	s.schedule(out)
}

// schedule observes the oldest ready requests, until there is one for each slot.
func (s *scheduler) schedule(out driver.Sender) {
	s.active = s.active[:0]
	for _, r := range s.requests {
		if r.underWay() {
			s.active = append(s.active, r)
		}
	}
	for _, r := range s.requests {
		if len(s.active) >= s.encoder.slots() {
			return
		}
		if r.phase != ready || slices.ContainsFunc(s.active, r.conflicts) {
			continue
		}
		r.phase, r.overtaken, r.late = observing, false, false
		s.active = append(s.active, r)
		out.Observe(r.Request)
	}
}

func (s *scheduler) observed(o *driver.Observation, out driver.Sender) {
	r := s.find(o.Request)
	if r == nil || r.phase != observing {
		return
	}
	switch {
	case !o.Blocked():
		slot := s.chooseSlot(o.FreeSlots)
		r.phase, r.token, r.slot, r.overtaken = proposing, o.Token, slot, false
		out.Propose(s.encoder.next(&r.Dispatch, o, slot))
	case r.overtaken:
		r.phase = ready
	default:
		r.phase = parked
		if o.FreeSlots == 0 {
			// The others would get the same answer.
			s.move(ready, parked)
		}
	}
}

// chooseSlot avoids the slots of proposals that are still on their way. If that
// leaves none, it races them: a stale verdict costs no budget, and an unused
// observation does.
func (s *scheduler) chooseSlot(free driver.SlotSet) driver.Slot {
	unclaimed := free
	for _, r := range s.requests {
		if r.phase == proposing {
			unclaimed = unclaimed.Without(r.slot)
		}
	}
	if unclaimed == 0 {
		return free.Lowest()
	}
	return unclaimed.Lowest()
}

func (s *scheduler) judged(v *driver.Verdict) {
	if v.Token == (driver.Token{}) {
		s.forget(v.Request)
		return
	}
	// The token tells this proposal from one made before a handover and back.
	r := s.find(v.Request)
	if r == nil || r.phase != proposing || r.token != v.Token {
		return
	}
	switch v.Reason {
	case driver.Accepted:
		r.phase = running
		if r.overtaken {
			r.phase = ready
		}
	case driver.Stale, driver.Busy, driver.Superseded, driver.Expired, driver.Forged:
		r.phase = ready
	case driver.OverBudget, driver.Stopped:
		s.forget(v.Request)
	default:
		// Only a fault in this driver leads here, and trying again would repeat it.
		panic(fmt.Sprintf("request %d: %v: %q: %s is %d, want %d",
			v.Request, v.Reason, v.Clause, v.Field, v.Got, v.Want))
	}
}

func (s *scheduler) progressed(p *driver.Progress) {
	switch r := s.find(p.Request); {
	case r == nil:
	case p.Ended:
		s.forget(p.Request)
	case r.phase == proposing:
		r.overtaken = true
	case r.phase == running:
		r.phase = ready
	}
	// Whoever's command it was, its slot and blocks may be free now.
	s.wake()
}

// wake gives another look to what was blocked, and to what may be about to hear so.
func (s *scheduler) wake() {
	s.move(parked, ready)
	for _, r := range s.requests {
		if r.phase == observing {
			r.overtaken = true
		}
	}
}

func (s *scheduler) move(from, to phase) {
	for _, r := range s.requests {
		if r.phase == from {
			r.phase = to
		}
	}
}

func (s *scheduler) find(id driver.RequestID) *request {
	for _, r := range s.requests {
		if r.Request == id {
			return r
		}
	}
	return nil
}

func (s *scheduler) forget(id driver.RequestID) {
	s.requests = slices.DeleteFunc(s.requests, func(r *request) bool { return r.Request == id })
}
