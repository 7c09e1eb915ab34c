// Package reference is the ordinary honest driver, and the one to read first.
//
// It serves requests oldest first, in the lowest free slot and the largest pieces, with FUA if the
// device is trusted to honour that. Stored scenarios depend on these choices, so they never
// change.
package reference

import (
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns a driver that has seen no event.
func New() driver.Driver { return &fifo{} }

type state uint8

const (
	ready     state = iota // waits for a slot
	blocked                // waits for a command on its own blocks to end
	observing              // waits for an observation
	proposing              // waits for a verdict
	running                // waits for its command to end
	states
)

type request struct {
	driver.Dispatch
	state state
	slot  driver.Slot
	// disturbed says that a command on the request's blocks ended since its
	// last message, so the answer may be out of date.
	disturbed bool
}

type fifo struct {
	encoder  encoder
	requests []request // oldest first
	count    [states]int
	// claimed holds the slots of unanswered proposals.
	claimed driver.SlotSet
	// room is how many more requests are worth observing. It is only a guess:
	// each observation corrects it, and each ended command adds one.
	room int
	// woken says that a command ended since an observation last found no slot.
	woken bool
}

func (d *fifo) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		*d = fifo{encoder: encoder{hello: e.Clone()}, room: len(e.ListPages)}
	case *driver.Dispatch:
		d.dispatch(e, out)
	case *driver.Observation:
		d.observation(e, out)
	case *driver.Verdict:
		d.verdict(e, out)
	case *driver.Progress:
		d.progress(e, out)
	case *driver.Tick:
		d.unblock(nil)
		d.addRoom()
	}
	for i := 0; d.room > 0 && d.count[ready] > 0; i++ {
		if r := &d.requests[i]; r.state == ready {
			d.room--
			d.observe(r, out)
		}
	}
}

func (d *fifo) dispatch(e *driver.Dispatch, out driver.Sender) {
	d.requests = append(d.requests, request{Dispatch: *e})
	d.count[ready]++
	// An idle device should not wait for another request's slow message.
	if d.room == 0 && d.count[running] == 0 {
		d.observe(&d.requests[len(d.requests)-1], out)
	}
}

func (d *fifo) observation(o *driver.Observation, out driver.Sender) {
	r := d.find(o.Request)
	if r == nil || r.state != observing {
		return
	}
	switch {
	case !o.Blocked():
		d.propose(r, o, out)
	case (o.Busy || o.InFlight) && !r.disturbed:
		d.enter(r, blocked)
	default:
		d.enter(r, ready)
	}
	planning := d.count[observing] + d.count[proposing]
	d.room = max(o.FreeSlots.Len()-planning, 0)
	// The news of a free slot may have overtaken this snapshot. If no other
	// answer is due, nothing would bring that news again.
	if o.FreeSlots == 0 && planning == 0 && d.woken {
		d.room, d.woken = 1, false
	}
}

func (d *fifo) verdict(v *driver.Verdict, out driver.Sender) {
	r := d.find(v.Request)
	switch {
	case r == nil:
	case v.Token == driver.Token{}: // a refused Observe: the request is lost
		d.forget(r)
		d.addRoom()
	case r.state != proposing:
	case v.Reason == driver.Accepted && !r.disturbed:
		d.enter(r, running)
	default:
		d.observe(r, out)
	}
}

func (d *fifo) progress(p *driver.Progress, out driver.Sender) {
	r := d.find(p.Request)
	d.unblock(r)
	if r != nil && !p.Ended && r.state == running {
		d.woken = true
		d.observe(r, out) // its next command takes the place of its last
		return
	}
	d.addRoom()
	if r != nil && p.Ended {
		d.forget(r)
	}
}

func (d *fifo) observe(r *request, out driver.Sender) {
	d.enter(r, observing)
	out.Observe(r.Request)
}

func (d *fifo) propose(r *request, o *driver.Observation, out driver.Sender) {
	free := o.FreeSlots
	if free&^d.claimed != 0 {
		free &^= d.claimed
	}
	r.slot = free.Lowest()
	d.claimed = d.claimed.With(r.slot)
	d.enter(r, proposing)
	out.Propose(d.encoder.encode(&r.Dispatch, o, r.slot))
}

// unblock notes that a command of ended is over. Nil stands for any request.
func (d *fifo) unblock(ended *request) {
	for i := range d.requests {
		r := &d.requests[i]
		switch {
		case ended != nil && r != ended && !overlap(r, ended):
		case r.state == blocked:
			d.enter(r, ready)
		case r.state == observing || r == ended:
			r.disturbed = true
		}
	}
}

func overlap(a, b *request) bool {
	return uint64(a.LBA-b.LBA) < uint64(b.Blocks) || uint64(b.LBA-a.LBA) < uint64(a.Blocks)
}

func (d *fifo) addRoom() {
	d.room = min(d.room+1, d.encoder.depth())
	d.woken = true
}

func (d *fifo) enter(r *request, next state) {
	if r.state == proposing {
		d.claimed = d.claimed.Without(r.slot)
	}
	d.count[r.state]--
	d.count[next]++
	r.state, r.disturbed = next, false
}

func (d *fifo) index(id driver.RequestID) int {
	for i := range d.requests {
		if d.requests[i].Request == id {
			return i
		}
	}
	return -1
}

// find returns nil for a request that has ended: answers may outlive it.
func (d *fifo) find(id driver.RequestID) *request {
	if i := d.index(id); i >= 0 {
		return &d.requests[i]
	}
	return nil
}

func (d *fifo) forget(r *request) {
	d.enter(r, ready)
	d.count[ready]--
	i := d.index(r.Request)
	d.requests = slices.Delete(d.requests, i, i+1)
}
