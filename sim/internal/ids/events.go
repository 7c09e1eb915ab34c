package ids

import (
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Renamer copies events under the other name of their request. A copy is good until the next of its kind.
type Renamer struct {
	dispatch    driver.Dispatch
	observation driver.Observation
	verdict     driver.Verdict
	progress    driver.Progress
}

// Numbered returns an event of the mediator's as the simulator names it.
func (r *Renamer) Numbered(event driver.Event, t *Table) driver.Event {
	if !t.used {
		return event
	}
	return r.rename(event, t.Number)
}

// Named is the inverse.
func (r *Renamer) Named(event driver.Event, t *Table) driver.Event { return r.rename(event, t.ID) }

func (r *Renamer) rename(event driver.Event, other func(driver.RequestID) driver.RequestID) driver.Event {
	switch e := event.(type) {
	case *driver.Dispatch:
		r.dispatch = *e
		r.dispatch.Request = other(e.Request)
		return &r.dispatch
	case *driver.Observation:
		r.observation = *e
		r.observation.Request = other(e.Request)
		return &r.observation
	case *driver.Verdict:
		r.verdict = *e
		r.verdict.Request = other(e.Request)
		return &r.verdict
	case *driver.Progress:
		r.progress = *e
		r.progress.Request = other(e.Request)
		return &r.progress
	}
	return event
}

// Rename gives each member of a proposal its other name, in place.
func Rename(p *driver.Proposal, other func(driver.RequestID) driver.RequestID) {
	p.Request = other(p.Request)
	for i := range p.Joined {
		p.Joined[i].Request = other(p.Joined[i].Request)
	}
}

// Shown wraps a driver, so that it sees and sends ids while its caller deals in numbers.
func Shown(inner driver.Driver, t *Table) driver.Driver { return &shownDriver{inner: inner, table: t} }

type shownDriver struct {
	inner   driver.Driver
	table   *Table
	renamer Renamer
	// out, observation and proposal are in use during Handle.
	observation driver.Observation
	out         driver.Sender
	proposal    driver.Proposal
}

func (d *shownDriver) Handle(event driver.Event, out driver.Sender) {
	// The buffer is reused from run to run. Whether a driver that slices past its end panics must not depend on those.
	if seen, ok := event.(*driver.Observation); ok {
		d.observation = *seen
		d.observation.Pages = slices.Clip(seen.Pages)
		event = &d.observation
	}
	if !d.table.used {
		d.inner.Handle(event, out)
		return
	}
	d.out = out
	d.inner.Handle(d.renamer.Named(event, d.table), d)
}

func (d *shownDriver) Observe(id driver.RequestID) { d.out.Observe(d.table.Number(id)) }

func (d *shownDriver) Propose(p *driver.Proposal) {
	joined := append(d.proposal.Joined[:0], p.Joined...)
	d.proposal = *p
	d.proposal.Joined = joined
	Rename(&d.proposal, d.table.Number)
	d.out.Propose(&d.proposal)
}
