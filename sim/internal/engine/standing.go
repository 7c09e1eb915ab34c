package engine

import (
	"fmt"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/drivers"
)

// standingEvery is how many Observes there are for each look at a request's standing. It is odd, since they often come in pairs.
const standingEvery = 7

// observeWithStanding passes on an Observe, and now and then first asks where its request stands. That must be what the
// observation then shows, which the checks judge. They know nothing of the question, so they also see if it changed anything.
func (e *Engine) observeWithStanding(from *drivers.Driver, label driver.RequestID, seen *driver.Observation) driver.Reason {
	// A Host may have made the call already, and a batch may have ended requests that the client has yet to hear of.
	if e.observes++; e.observes%standingEvery != 1 || from.Hosted || e.turn != nil && e.stopped {
		return from.Observe(label, seen)
	}
	id := e.requests.ids.ID(label)
	r := e.requests.named(id)
	standing, pending := e.mediator.Standing(id)
	compare(e, r.id(), "whether a request has a standing", pending, r.State == client.Pending)
	reason := from.Observe(label, seen)
	want := standing
	switch {
	case reason == driver.Accepted:
		want = mediator.Standing{Owner: from.Port(), Done: seen.Done, InFlight: seen.InFlight, Busy: seen.Busy, FreeSlots: seen.FreeSlots}
	case !pending:
		want = mediator.Standing{}
	case reason == driver.NotPermitted:
		compare(e, r.id(), "whether a request is its observer's own", standing.Owner == from.Port(), false)
	}
	if standing != want {
		// A port's address would differ from run to run.
		describe := func(s mediator.Standing) string {
			isOwn := s.Owner == from.Port()
			s.Owner = nil
			return fmt.Sprintf("%+v (the observer's own: %t)", s, isOwn)
		}
		e.misinformed(r.id(), "a request's standing", describe(standing), describe(want))
	}
	return reason
}
