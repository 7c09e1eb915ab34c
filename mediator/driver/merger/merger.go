// Package merger is the built-in driver that joins requests: adjacent reads, writes or write-zeroes
// become one command, all who wait for a flush share one, and discards go as the ranges of one.
//
// It serves requests oldest first, and a request that has no company goes at once. Where the
// [driver.Hello] offers no joins it is a plain driver. Stored scenarios depend on its choices, so
// once released they never change.
//
// A command is made in three steps. The driver claims a slot, observes every member, and proposes
// when the last has answered. Because the claim comes first, it never races itself for the slot.
//
//	merger.go    takes the events
//	requests.go  keeps the pending requests, with their neighbours and their conflicts
//	join.go      says which requests may share a command
//	gather.go    decides which do, and when it pays to wait for more
//	propose.go   turns observations into proposals, and acts on the verdicts
//	slots.go     keeps track of the slots
//	encode.go    writes the NVMe command
package merger

import "github.com/doorbell/doorbell/mediator/driver"

// New returns a driver of [driver.Version2] that has seen no event.
func New() driver.Driver { return driver.Upgrade(&merger{}) }

type merger struct {
	hello    driver.Hello
	out      driver.Sender
	requests requests
	slots    slots
	// news counts the Progress and Tick events. Each may make an answer that is on its way out of date.
	news uint64
	// latest is the newest command of flushes, and of discards. Those need no neighbour to join.
	latest [driver.Discard + 1]*command

	// These only save allocations.
	spareCommands *command
	answered      []*request
	encoder       encoder
}

func (d *merger) Handle(event driver.Event, out driver.Sender) {
	d.out = out
	switch e := event.(type) {
	case *driver.Hello:
		d.begin(e)
	case *driver.Dispatch:
		d.enqueue(d.requests.add(e))
	case *driver.Observation:
		d.observation(e)
	case *driver.Verdict:
		d.verdict(e)
	case *driver.Progress:
		d.progress(e)
	case *driver.Tick:
		d.tick()
	}
	if d.requests.count[ready] > 0 {
		d.startCommands()
	}
}

func (d *merger) begin(hello *driver.Hello) {
	*d = merger{hello: hello.Clone(), slots: newSlots(len(hello.ListPages))}
	d.encoder.hello = &d.hello
}

func (d *merger) observation(o *driver.Observation) {
	r := d.requests.find(o.Request)
	if r == nil || r.state != observing {
		return
	}
	isCurrent := r.askedAt == d.news
	if isCurrent {
		d.slots.see(o.FreeSlots)
	}
	d.requests.advance(r, o.Done)
	switch {
	case !o.Blocked():
		r.keep(o, &d.hello)
		r.command.isClosed = true
		d.requests.enter(r, observed)
		d.proposeIfAnswered(r.command)
	case isCurrent && (o.Busy || o.InFlight):
		d.leave(r, blocked)
	default:
		d.leave(r, ready)
	}
}

func (d *merger) progress(p *driver.Progress) {
	d.news++
	d.slots.forgetOthers()
	r := d.requests.find(p.Request)
	d.requests.unblock(r)
	if r == nil {
		return
	}
	wasSent := r.state == proposed || r.state == running
	if wasSent && !r.command.isOver {
		// The first member to hear of it frees the slot. If this was only a
		// handover, the next observation shows that the slot is still taken.
		r.command.isOver = true
		d.slots.changed(r.command.slot, d.news)
		d.release(r.command)
	}
	d.requests.advance(r, p.Done)
	switch {
	case p.Ended:
		d.forget(r)
	case wasSent:
		r.setbacks, r.wasPutBack = 0, false
		d.leave(r, ready)
		d.enqueue(r)
	}
}

// tick keeps a slow answer about one request from holding up the others.
func (d *merger) tick() {
	d.news++
	d.slots.forgetOthers()
	d.requests.unblock(nil)
	isIdle := d.requests.count[running] == 0
	for r := d.requests.oldest; r != nil; r = r.newer {
		switch {
		case r.state == observed:
			d.proposeAnswered(r.command)
		case !isIdle:
		case r.state == queued:
			d.requests.enter(r, ready)
		case r.state == proposed && r.seen.token != r.command.token && !d.slots.counts(r.command):
			// Its join waits among the first member's messages, and was overdue at the last Tick already.
			r.setbacks = maxSetbacks
			d.leave(r, ready)
		}
	}
	if isIdle {
		d.slots.stopCounting()
		d.requests.enterAll(lingering, ready)
	}
}

func (d *merger) forget(r *request) {
	d.leave(r, ready)
	d.requests.remove(r)
}
