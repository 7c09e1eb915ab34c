// Package batcher is an honest driver that plans many requests at once.
//
// It observes one and a half times as many requests as there are free slots, and gives them the
// slots in rotation without reserving them. So at times it races itself, and the mediator rejects
// the loser as stale. It never sets FUA: a durable request always ends with a flush. Stored
// scenarios depend on these choices, so they never change.
package batcher

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns a driver that has seen no event.
func New() driver.Driver { return &batcher{} }

type item struct {
	driver.Dispatch
	// proposed tells which answer an item in the batch is waiting for.
	proposed bool
	// sentAt is the value of batcher.wakeups when its last Observe was sent.
	sentAt uint64
	// finished says that its command ended before the verdict came.
	finished bool
}

// A queue holds the items at one stage, in the order they reached it.
type queue []item

func (t queue) get(id driver.RequestID) *item {
	for i := range t {
		if t[i].Request == id {
			return &t[i]
		}
	}
	return nil
}

func (t *queue) take(id driver.RequestID) (item, bool) {
	for i := range *t {
		if (*t)[i].Request == id {
			taken := (*t)[i]
			*t = slices.Delete(*t, i, i+1)
			return taken, true
		}
	}
	return item{}, false
}

// conflictsWith reports whether an item in the queue conflicts with it.
func (t queue) conflictsWith(it *item) bool {
	for i := range t {
		start := max(t[i].LBA, it.LBA)
		end := min(t[i].LBA+nvme.LBA(t[i].Blocks), it.LBA+nvme.LBA(it.Blocks))
		if start < end && (t[i].Op != driver.Read || it.Op != driver.Read) {
			return true
		}
	}
	return false
}

type batcher struct {
	builder builder
	// Items go from backlog to batch to submitted. Those whose range was busy wait in blocked.
	backlog, batch, submitted, blocked queue
	// wakeups counts the events that may have freed a slot or a range.
	wakeups uint64
	// wanted is how many more items the batch should take.
	wanted   int
	nextSlot driver.Slot
}

func (b *batcher) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		*b = batcher{builder: newBuilder(e), wanted: overbook(len(e.ListPages))}
	case *driver.Dispatch:
		if b.wanted == 0 && len(b.submitted) == 0 {
			b.observe(*e, out)
		} else {
			b.backlog = append(b.backlog, item{Dispatch: *e})
		}
	case *driver.Observation:
		b.onObservation(e, out)
	case *driver.Verdict:
		b.onVerdict(e, out)
	case *driver.Progress:
		b.onProgress(e, out)
	case *driver.Tick:
		b.wake(1)
	}
	if count := min(b.wanted, len(b.backlog)); count > 0 {
		for i := range count {
			b.observe(b.backlog[i].Dispatch, out)
		}
		b.backlog, b.wanted = slices.Delete(b.backlog, 0, count), b.wanted-count
	}
}

func overbook(slots int) int { return slots + slots/2 }

func (b *batcher) observe(request driver.Dispatch, out driver.Sender) {
	b.batch = append(b.batch, item{Dispatch: request, sentAt: b.wakeups})
	out.Observe(request.Request)
}

func (b *batcher) onObservation(o *driver.Observation, out driver.Sender) {
	it := b.batch.get(o.Request)
	if it == nil || it.proposed {
		return
	}
	outdated := it.sentAt != b.wakeups
	if o.Blocked() {
		taken, _ := b.batch.take(o.Request)
		if (o.Busy || o.InFlight) && (!outdated || b.submitted.conflictsWith(&taken)) {
			b.blocked = append(b.blocked, taken)
		} else {
			b.backlog = slices.Insert(b.backlog, 0, taken)
		}
	} else {
		it.proposed = true
		out.Propose(b.builder.build(&it.Dispatch, o, b.pickSlot(o.FreeSlots)))
	}
	b.wanted = max(overbook(o.FreeSlots.Len())-len(b.batch), 0)
	if outdated && len(b.batch) == 0 {
		b.wanted = max(b.wanted, 1) // the snapshot may have missed a freed slot
	}
}

// pickSlot takes the next free slot in turn.
func (b *batcher) pickSlot(free driver.SlotSet) driver.Slot {
	if ahead := free >> b.nextSlot << b.nextSlot; ahead != 0 {
		free = ahead
	}
	b.nextSlot = free.Lowest() + 1
	return free.Lowest()
}

func (b *batcher) onVerdict(v *driver.Verdict, out driver.Sender) {
	refusedObserve := v.Token == driver.Token{}
	if it := b.batch.get(v.Request); it == nil || it.proposed == refusedObserve {
		return // it answers a message from before a handover
	}
	switch it, _ := b.batch.take(v.Request); {
	case refusedObserve:
		b.wake(1)
	case v.Reason != driver.Accepted || it.finished:
		b.observe(it.Dispatch, out)
	default:
		b.submitted = append(b.submitted, it)
	}
}

func (b *batcher) onProgress(p *driver.Progress, out driver.Sender) {
	it, wasSubmitted := b.submitted.take(p.Request)
	switch {
	case wasSubmitted && !p.Ended:
		b.wake(0) // the item keeps its turn
		b.observe(it.Dispatch, out)
		return
	case wasSubmitted:
	case p.Ended:
		b.batch.take(p.Request)
		b.backlog.take(p.Request)
		b.blocked.take(p.Request)
	default:
		if early := b.batch.get(p.Request); early != nil {
			early.finished = early.proposed
		}
	}
	b.wake(1)
}

// wake moves blocked items back to the backlog, unless one of our own commands still conflicts
// with them.
func (b *batcher) wake(freedSlots int) {
	b.wakeups++
	b.wanted = min(b.wanted+freedSlots, overbook(b.builder.depth))
	kept := b.blocked[:0]
	for i := range b.blocked {
		if b.submitted.conflictsWith(&b.blocked[i]) {
			kept = append(kept, b.blocked[i])
		} else {
			b.backlog = append(b.backlog, b.blocked[i])
		}
	}
	b.blocked = kept
}
