package mediator

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
)

// dispatch gives a request to a driver, with a whole budget and a new deadline.
func (m *Mediator) dispatch(r *request, owner *Port, now time.Duration) {
	m.version++
	r.tenure = tenure{owner: owner, deadline: now + m.config.Deadline, overtakenAt: m.overtakenAt}
	if owner.owned++; owner.owned == 1 {
		m.owners = append(m.owners, owner)
	}
	m.wakeAt = min(m.wakeAt, r.deadline)
	owner.notify(notice{isDispatch: true, dispatch: driver.Dispatch{
		Request: r.ID, Op: r.Op, LBA: r.LBA, Blocks: r.Blocks, Durable: r.Durable, Deadline: r.deadline,
	}})
}

// withdraw takes a request from its owner.
func (m *Mediator) withdraw(r *request) {
	r.voidToken(driver.Superseded)
	m.endHold(r)
	if r.owner.owned--; r.owner.owned == 0 {
		m.owners = slices.DeleteFunc(m.owners, func(p *Port) bool { return p == r.owner })
	}
	r.owner.notify(notice{progress: driver.Progress{Request: r.ID, Done: r.done, Ended: true}})
}

func (m *Mediator) handOver(r *request, successor *Port, now time.Duration) {
	m.withdraw(r)
	m.dispatch(r, successor, now)
	m.counts.handovers++
}

// letDown reports whether the request's owner has had its chance.
func (r *request) letDown(now time.Duration) bool {
	return r.owner.retired || r.overBudget || now >= r.deadline
}

// exceedBudget only marks the request. Poll acts on it, so that a rejection stays silent.
func (m *Mediator) exceedBudget(r *request) driver.Reason {
	// Each wake renews the message budget, so a driver may not cause one at will.
	if !r.overBudget {
		r.overBudget, m.wakeAt = true, 0
	}
	return driver.OverBudget
}

// reassign passes each request that was let down to the fallback, or ends it.
// One with a command in the device cannot end before that command does.
func (m *Mediator) reassign(now time.Duration) {
	for r := range m.pending.all {
		switch {
		case !r.letDown(now):
		case m.serves(m.fallback) && r.owner != m.fallback:
			m.handOver(r, m.fallback, now)
		case r.slot == nil:
			m.abandon(r, r.whyLetDown())
		}
	}
}
