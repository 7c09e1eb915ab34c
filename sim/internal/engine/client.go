package engine

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/drivers"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

func (e *Engine) submitStep(r *request, step *scenario.Step) error {
	if e.client.LentBytes()+e.bufferBytes(step) > maxPendingBytes {
		return ErrTooMuchPending
	}
	if holder := e.requests.named(driver.RequestID(cmp.Or(step.ID, uint64(step.Request)))); holder.State == client.Pending && !holder.drivers.Withdrawn {
		return errors.New("a pending request has that id")
	}
	asked := client.SubmitOf(step)
	e.countAge(r.id(), step.ID)
	e.countRequest(&asked, step.Scatter)
	e.addressed.AddRequest(&asked)
	e.submit(r, asked, client.Layout{Scatter: step.Scatter, Split: step.Split, Address: device.IOVA(step.Address)}, e.drivers.Get(step.Driver).Current())
	return nil
}

func (e *Engine) submit(r *request, asked trace.Submit, layout client.Layout, owner *drivers.Driver) {
	e.budget, asked.Driver = budget{}, owner.ID
	call, pages := e.client.Open(&r.Request, asked, layout)
	e.requests.ids.Assign(driver.RequestID(r.id()), call.ID)
	e.age.mostSegments = max(e.age.mostSegments, len(call.Buffer.Segments))
	r.firstOwner, e.pending = owner, append(e.pending, r)
	if pages != nil {
		e.tap.Lend(r.id(), pages)
	}
	e.recorder.Add(r.Submit)
	e.forgetOldRequests()
	e.pass(fault.Between)

	port := owner.Port()
	e.spoilCall(r, &call, &port)
	e.place(layout.Address)
	firstEntry := len(e.recorder.Trace.Entries)
	e.locks.Begin()
	err := e.mediator.Submit(call, port)
	e.locks.End()
	e.place(0)
	e.noteMaps(r, firstEntry)
	e.tap.Lend(0, nil)
	if err != nil {
		e.noteStop(e.mediator.Err())
		e.noteError(err)
		full := errors.Is(err, mediator.ErrFull)
		e.recorder.Add(&trace.Refusal{Request: r.id(), Full: full, Cause: err.Error()})
		e.coverage.ReachIf(full, coverage.BackPressure)
		e.closeRequest(r, client.Refused, e.unmapFailed)
	}
	e.drain()
	owner.Retired = errors.Is(err, mediator.ErrNoDriver) || err == nil && r.drivers.Owner != owner
}

// drain passes on what the mediator has for its drivers and its client. That is all of it, unless the client is late.
func (e *Engine) drain() {
	e.drivers.Drain()
	most := everything
	if e.collecting != 0 && !e.stopped {
		most, e.collecting = int(e.collecting&3), e.collecting>>2|1<<63
	}
	e.collect(most)
}

const everything = math.MaxInt

// catchUp has a late client collect all that is waiting, and be late no more. The checks take a request for
// pending until then, so this comes before any driver is answered, and before time passes.
func (e *Engine) catchUp() {
	if e.collecting != 0 {
		e.collecting = 0
		e.collect(everything)
	}
}

func (e *Engine) collect(most int) {
	for range most {
		reply, cause, ok := e.mediator.CollectWithCause()
		if !ok {
			return
		}
		e.pass(fault.BeforeReply)
		reply.Request = e.numberOf(reply.Request)
		r := e.requests.labelled(reply.Request)
		result := e.client.Receive(&r.Request, reply)
		if r.State == client.Pending {
			r.outcome = reply.Outcome
			e.compareCause(r, reply.Outcome, cause)
			e.countResult(r)
			// A mediator that replies too early must not get the memory reused under the device.
			e.closeRequest(r, client.Ended, reply.Withheld || e.commandOf(r) != nil)
		}
		e.recorder.Add(result)
		e.pass(fault.Between)
	}
}

// numberOf returns the request that a result is for. An id may be used again before its result is collected, and results come in order.
func (e *Engine) numberOf(id driver.RequestID) driver.RequestID {
	for i := 0; e.wasLate && i < len(e.pending); i++ {
		if number := driver.RequestID(e.pending[i].id()); e.requests.ids.ID(number) == id {
			return number
		}
	}
	return e.requests.ids.Number(id)
}

func (e *Engine) closeRequest(r *request, state client.State, withholdBuffer bool) {
	e.budget = budget{}
	i := slices.Index(e.pending, r)
	e.pending = slices.Delete(e.pending, i, i+1)
	e.client.Close(&r.Request, state, withholdBuffer)
	clear(r.maps) // they would keep a discarded trace alive
}

func (e *Engine) losePending() {
	for len(e.pending) > 0 {
		e.closeRequest(e.pending[0], client.LostInCrash, true)
	}
}

// forgetOldRequests keeps the table of a long run from growing.
func (e *Engine) forgetOldRequests() {
	if e.config.DiscardTrace && !e.config.Scripted && e.requests.live >= 4*recentRequests+2*len(e.requests.older) {
		e.requests.forget(func(r *request) bool {
			return r.State == client.Pending || r.drivers.Messages.First() != nil || e.commandOf(r) != nil
		}, e.countByOwners)
	}
}

// The read-back reads the blocks that a run has addressed, so that the checks see what the device
// holds even where the run's own requests never looked. It follows each power cut, and ends the run.

// wholeReadBacks is how many power cuts are followed by a read-back of everything. After later ones, what was
// read before and has not been addressed since is left to the final read-back, since it was durable already.
const wholeReadBacks = 16

// readBack has the reference driver read, with no faults, all that was addressed or only what is new.
func (e *Engine) readBack(all bool) {
	defer func(was bool) { e.quiet = was }(e.quiet)
	e.quiet = true
	// The run's own specification may have no way to read.
	borrowsSpec := !e.config.Spec.Defines(spec.Read, false)
	if borrowsSpec && !e.reopen(spec.NVMe()) {
		return
	}
	reader, limit := e.drivers.Reader(e.mediator), trace.LBA(e.recorder.Trace.Setup.MaxTransfer)
	for _, s := range e.addressed.Take(all) {
		for lba := s.Start; lba < s.End && !e.stopped; lba += limit {
			r := e.requests.get(e.requests.readBack.end())
			e.submit(r, trace.Submit{Request: r.id(), Op: trace.Read, LBA: lba, Blocks: trace.Blocks(min(limit, s.End-lba)), Audit: true}, client.Layout{}, reader)
			e.settle()
		}
	}
	if borrowsSpec {
		e.reopen(e.config.Spec)
	}
}
