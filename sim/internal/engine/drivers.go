package engine

import (
	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/drivers"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

func (e *Engine) replaceStep(step *scenario.Step) error {
	var asFallbackOf *mediator.Mediator
	if step.Fallback {
		asFallbackOf = e.mediator
	}
	if err := e.drivers.Replace(e.drivers.Get(step.Driver), trace.DriverID(step.Successor), step.Name, asFallbackOf); err != nil {
		return err
	}
	e.coverage.ReachIf(step.Fallback, coverage.NewFallback)
	e.coverage.Reach(coverage.Replacement)
	e.drain()
	return nil
}

func (e *Engine) moveStep(r *request, step *scenario.Step) error {
	move, _ := adversary.Lookup(step.Name)
	strike := adversary.Strike{Move: move, Request: driver.RequestID(step.Request), Argument: step.Argument, Times: step.Times}
	if step.Always {
		strike.Times = adversary.Always
	}
	d := r.drivers.Owner
	switch {
	case step.Driver != 0:
		d = e.drivers.Get(step.Driver)
	case r.State == client.Unsubmitted:
		r.drivers.Strikes = append(r.drivers.Strikes, strike)
		return nil
	case r.State != client.Pending:
		return errNotPending
	}
	if d == nil || d.Detached() {
		return drivers.ErrGone
	}
	d.Arm(strike)
	return nil
}

// driversHost is the engine as a drivers.Host.
type driversHost Engine

func (h *driversHost) Assignment(label driver.RequestID) *drivers.Assignment {
	return &h.requests.labelled(label).drivers
}

func (h *driversHost) Assignments(yield func(*drivers.Assignment) bool) {
	for _, r := range h.requests.all() {
		if !yield(&r.drivers) {
			return
		}
	}
}

func (h *driversHost) Spend()              { h.spend() }
func (h *driversHost) Pass(at fault.Point) { (*Engine)(h).pass(at) }
func (h *driversHost) Progressed()         { h.idle = 0 }
func (h *driversHost) NoteError(err error) { (*Engine)(h).noteError(err) }

func (h *driversHost) Sent(a *drivers.Assignment) { (*Engine)(h).addWork(MessageSent, a.Request) }

func (h *driversHost) Struck(d *drivers.Driver, move adversary.Move, label driver.RequestID) {
	isThisMove := func(a *armedStep) bool { return a.step.Verb == scenario.Move && a.step.Name == move.String() }
	h.armed.remove(scenario.RequestID(label), isThisMove)
	h.armed.remove(0, func(a *armedStep) bool { return isThisMove(a) && trace.DriverID(a.step.Driver) == d.ID })
}

func (h *driversHost) Told(event driver.Event) {
	switch told := event.(type) {
	case *driver.Hello:
		(*Engine)(h).compareHello(told)
	case *driver.Dispatch:
		(*Engine)(h).compareDispatch(told)
	}
}

func (h *driversHost) HandedOver(a *drivers.Assignment, to *drivers.Driver) {
	(*Engine)(h).countHandover(h.requests.get(a.Request), to)
}
