package engine

import (
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/internal/lockprobe"
	"github.com/doorbell/doorbell/sim/trace"
)

// A run has one thread, and a host has many. This file plays the others.

// outward is what the mediator is calling.
type outward string

const (
	toBus    outward = "its bus"
	toLog    outward = "its log"
	toClock  outward = "its clock"
	toRandom outward = "its source of tokens"
)

// callOut is called whenever the mediator calls out. If another caller could get in at that moment, one does.
func (e *Engine) callOut(to outward) {
	if e.mediator == nil || e.intruded {
		return
	}
	switch access := e.locks.Access(); {
	case access == lockprobe.Free:
		e.intrude("another caller got into the mediator while it was calling " + string(to))
		e.finishCommands()
		e.noteStop(e.mediator.Poll())
	case access == lockprobe.Shared && to != toClock:
		e.intrude("a reader could have got into the mediator while it was calling " + string(to))
	case e.locks.Released():
		e.intrude("the mediator let go of its lock part way through a call, so another caller could have got in before it called " + string(to))
	}
}

func (e *Engine) intrude(what string) {
	e.intruded = true
	e.recorder.Add(&trace.Misconduct{Kind: trace.Unlocked, What: what})
}

// CallTogether has a second caller try the mediator's methods while a first is inside. It covers those that never
// call out, and what the others do before they take the lock. Its driver is a throwaway, which owns no request.
func (h *faultHost) CallTogether(a fault.Armed) error {
	e := (*Engine)(h)
	m := e.mediator
	if m == nil {
		return errDown
	}
	e.strike(a)
	e.catchUp()
	defer e.offTheRecord()()
	port := m.Attach()
	var anothers driver.RequestID // a request of another driver's, if there is one
	if len(e.pending) > 0 {
		anothers = e.requests.ids.ID(driver.RequestID(e.pending[0].id()))
	}
	type method struct {
		name string
		call func()
	}
	methods := []method{
		{"Err", func() { _ = m.Err() }},
		{"NextWake", func() { m.NextWake() }},
		{"Collect", func() { m.Collect() }},
		{"CollectWithCause", func() { _, _, _ = m.CollectWithCause() }},
		{"Counters", func() { m.Counters() }},
		{"Standing", func() { m.Standing(anothers) }},
		{"Attach", func() { m.Attach() }},
		{"Submit", func() { _ = m.Submit(mediator.Request{}, port) }},
		{"HasEvent", func() { port.HasEvent() }},
		{"Forfeit", func() { port.Forfeit(anothers) }},
		{"Forfeit", func() { port.Forfeit(0) }},
		{"Next", func() { port.Next() }},
		{"Observe", func() { port.Observe(0, new(driver.Observation)) }},
		{"Propose", func() { port.Propose(&driver.Proposal{Request: driver.RequestID(e.stepsTaken)}) }},
		{"ProposeBatch", func() { port.ProposeBatch(make([]driver.Proposal, 2), nil) }},
		{"Replace", func() { port = port.Replace() }},
		{"Detach", func() { port.Detach() }},
	}
	if !e.drivers.HasFallback() { // one that is detached at once is as good as none
		methods = append(methods, method{"AttachFallback", func() { port = m.AttachFallback() }}, method{"Detach", func() { port.Detach() }})
	}
	for _, method := range methods {
		if !e.locks.Waits(method.call, lockprobe.MemoryOf(m), lockprobe.MemoryOf(port)) {
			e.intrude(method.name + " did not wait for another caller that was inside the mediator")
		}
	}
	return nil
}
