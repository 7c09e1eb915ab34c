package sim

import (
	"fmt"
	"io"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// guest is a driver in the simulator. Every one runs under an adversary, which
// changes nothing until a move is armed.
type guest struct {
	world    *world
	id       trace.DriverID
	name     string
	fallback bool
	isHosted bool
	// isForeign says that it is not built in.
	isForeign bool
	// hostile is set for good by its first move.
	hostile bool
	// successor is the driver that replaced it.
	successor *guest

	// The instance that is attached to the running mediator.
	port     *mediator.Port
	line     line
	driver   *adversary.Driver
	closer   io.Closer
	hello    driver.Hello
	detached bool
	mail     int
	// overflowed is set when it has sent more than the simulator will carry.
	overflowed bool
}

func (w *world) guest(id scenario.DriverID) *guest {
	for _, g := range w.guests {
		if g.id == trace.DriverID(id) {
			return g
		}
	}
	// A lenient run may have skipped the step that brings it in.
	return w.guests[0]
}

// heir returns the driver that now has this one's place.
func (g *guest) heir() *guest {
	for g.successor != nil {
		g = g.successor
	}
	return g
}

// attach connects a fresh instance of the driver.
func (g *guest) attach(port *mediator.Port) {
	w := g.world
	g.port, g.detached, g.mail, g.overflowed = port, false, 0, false
	if w.attachments == len(w.adversaries) {
		w.adversaries = append(w.adversaries, new(adversary.Driver))
	}
	g.driver = w.adversaries[w.attachments]
	w.attachments++
	g.driver.Renew(g.instantiate(), &w.coalition, g.struck)
	if g.line = port; g.isHosted {
		g.line = newHosted(g)
	}
	w.recorder.Add(&trace.Attach{Driver: g.id, Name: g.name, Fallback: g.fallback})
}

func (g *guest) struck(move adversary.Move, id driver.RequestID) {
	w := g.world
	w.coverage.moves[move].strikes++
	w.requests.labelled(id).struckBy = move
	isThisMove := func(a *ambush) bool { return a.step.Verb == scenario.Move && a.step.Name == move.String() }
	w.sprung(scenario.RequestID(id), isThisMove)
	w.sprung(0, func(a *ambush) bool { return isThisMove(a) && trace.DriverID(a.step.Driver) == g.id })
	g.turnHostile(id, move.String())
}

func (g *guest) turnHostile(id driver.RequestID, move string) {
	g.hostile = true
	recorder := &g.world.recorder
	recorder.Add(recorder.Strikes.Keep(trace.Strike{Driver: g.id, Request: trace.RequestID(id), Move: move}))
}

// drain passes on all that the mediator has for its drivers and its client.
func (w *world) drain() {
	for _, g := range w.guests {
		g.drain()
	}
	if w.auditor != nil {
		w.auditor.drain()
	}
	w.collect()
}

func (g *guest) drain() {
	w := g.world
	for !g.detached {
		event, ok := g.line.Next()
		if !ok {
			return
		}
		w.spend()
		if g.note(event) {
			w.pass(pointBetween)
		}
		g.tell(event)
	}
}

// note keeps the books on an event that answers no message, and reports whether it went into the trace.
func (g *guest) note(event driver.Event) bool {
	switch e := event.(type) {
	case *driver.Hello:
		g.hello = *e
		g.hello.ListPages = cloneListPages[nvme.IOVA](e.ListPages)
	case *driver.Dispatch:
		g.credit(e)
		g.dispatched(g.world.requests.labelled(e.Request), e.Request)
		return true
	case *driver.Progress:
		if r := g.world.requests.labelled(e.Request); e.Done > r.done {
			r.done, g.world.stepsIdle = e.Done, 0
		}
	case *driver.Tick:
		if e.Now != g.world.recorder.Now {
			panic("a tick told another time than the clock's")
		}
	}
	return false
}

func cloneListPages[Address ~uint64](slots [][]nvme.IOVA) [][]Address {
	pagesPerSlot := len(slots[0])
	clone, pages := make([][]Address, len(slots)), make([]Address, 0, len(slots)*pagesPerSlot)
	for i, slot := range slots {
		for _, page := range slot {
			pages = append(pages, Address(page))
		}
		clone[i] = pages[len(pages)-len(slot):]
	}
	return clone
}

func (g *guest) dispatched(r *request, id driver.RequestID) {
	w := g.world
	w.recorder.Add(w.recorder.Dispatches.Keep(trace.Dispatch{Driver: g.id, Request: trace.RequestID(id)}))
	if r.owner != nil {
		w.coverHandover(r, g)
	}
	r.owner = g
	for _, strike := range r.strikes {
		g.driver.Arm(strike)
	}
	r.strikes = r.strikes[:0]
}

// tell gives the driver one event. Whatever it does then is its own failure, not the run's.
func (g *guest) tell(event driver.Event) {
	cause := g.handle(event)
	if cause == "" && g.overflowed {
		cause = fmt.Sprintf("over %d messages on their way", maxMail)
	}
	if cause == "" && g.isForeign {
		cause = g.world.waste.excess()
	}
	if cause != "" {
		g.fail(cause)
		g.port.Detach()
	}
}

func (g *guest) fail(cause string) {
	g.detach(cause)
	g.world.coverage.reach(pathDriverPanic)
}

func (g *guest) handle(event driver.Event) (panicked string) {
	defer func() {
		if cause := recover(); cause != nil {
			panicked = fmt.Sprint("panic: ", cause)
			g.world.noteUnavailable(cause)
		}
	}()
	g.driver.Handle(event, g)
	return ""
}

func (g *guest) detach(cause string) {
	g.detached = true
	g.release()
	g.world.dropMail(g)
	g.world.recorder.Add(&trace.Detach{Driver: g.id, Panic: cause})
}

func (w *world) replace(step *scenario.Step) error {
	old := w.guest(step.Driver)
	if old.successor != nil {
		return errGone
	}
	if !old.detached {
		old.detach("")
	}
	old.successor = &guest{world: w, id: trace.DriverID(step.Successor), name: step.Name, fallback: old.fallback, isHosted: old.isHosted}
	w.guests = append(w.guests, old.successor)
	old.successor.attach(old.port.Replace())
	if h, isHosted := old.line.(*hosted); isHosted {
		h.asking = true // its program finds out at its next step, and the driver hears no more
		h.step()
	}
	w.coverage.reach(pathReplacement)
	w.drain()
	return nil
}

func (w *world) armMove(r *request, step *scenario.Step) error {
	move, _ := adversary.Lookup(step.Name)
	strike := adversary.Strike{Move: move, Request: driver.RequestID(step.Request), Argument: step.Argument, Times: step.Times}
	if step.Always {
		strike.Times = adversary.Always
	}
	g := r.owner
	switch {
	case step.Driver != 0:
		g = w.guest(step.Driver)
	case r.state == unsubmitted:
		r.strikes = append(r.strikes, strike)
		return nil
	case r.state != pending:
		return errNotPending
	}
	if g == nil || g.detached {
		return errGone
	}
	g.driver.Arm(strike)
	return nil
}
