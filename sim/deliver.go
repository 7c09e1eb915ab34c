package sim

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// scriptedMove stands in the trace for a scenario's own meddling with tokens.
const scriptedMove = "scenario"

// maxLeadIn bounds the messages that a step delivers on the way to the one it names.
const maxLeadIn = 4096

// leadTo delivers a request's messages until the next is of the wanted kind.
func (w *world) leadTo(r *request, isPropose bool) error {
	for range maxLeadIn {
		if r.lane.head == nil {
			break
		}
		if r.lane.head.isPropose == isPropose {
			return nil
		}
		w.deliver(r.lane.pop())
	}
	return errNoMessage
}

func (w *world) observeStep(r *request, step *scenario.Step) error {
	var m *message
	switch {
	case !step.Again:
		if err := w.leadTo(r, false); err != nil {
			return err
		}
		m = r.lane.pop()
	case r.state != pending:
		return errNotPending
	case r.owner == nil || r.owner.detached:
		return errGone
	default:
		m = w.newMessage(r.owner, driver.RequestID(r.id))
		m.unheard = true
		r.owner.turnHostile(driver.RequestID(r.id), scriptedMove)
	}
	w.deliver(m)
	if step.Token != 0 {
		if w.tokens == nil {
			w.tokens = map[scenario.TokenID]driver.Token{}
		}
		w.tokens[step.Token] = r.token
	}
	return nil
}

func (w *world) proposeStep(r *request, step *scenario.Step) error {
	if err := w.leadTo(r, true); err != nil {
		return err
	}
	m := r.lane.pop()
	if step.Token != 0 {
		m.substitute = true
		m.token = w.tokens[step.Token]
		m.from.turnHostile(driver.RequestID(r.id), scriptedMove)
	}
	w.deliver(m)
	return nil
}

// deliver hands a message to the mediator, and its answer to the driver.
func (w *world) deliver(m *message) {
	w.spend()
	w.tap.Watch()
	w.delivering = m
	var answer driver.Event
	if m.isPropose {
		answer = w.propose(m)
	} else {
		answer = w.observe(m)
	}
	from, unheard := m.from, m.unheard
	w.delivering = nil
	w.recycle(m)
	w.pass(pointBetween)
	if !unheard {
		from.tell(answer)
	}
	if w.stopped || from.isHosted {
		w.drain()
	}
}

func (w *world) observe(m *message) driver.Event {
	id, seen := m.proposal.Request, &w.observation
	reason := m.from.line.Observe(id, seen)
	if reason != driver.Accepted {
		w.verdict = driver.Verdict{Request: id, Reason: reason}
		w.noteRefusal(m)
	}
	w.recordObserve(m, reason, seen)
	if reason != driver.Accepted {
		return &w.verdict
	}
	r := w.requests.labelled(id)
	r.token = seen.Token
	m.chargeObservation(r, seen)
	w.coverObservation(seen)
	w.coalition.Overhear(seen)
	return seen
}

func (w *world) propose(m *message) driver.Event {
	p, own := &m.proposal, m.proposal.Token
	if m.substitute {
		p.Token = m.token
	}
	m.subject = w.holderOf(p)
	m.mayCommit = m.subject.token == p.Token
	if m.mayCommit {
		w.compareMemory()
	}
	w.recordPropose(m)
	slot, sideBytes := int(p.Command.ID()), len(p.Side)
	m.tamperArmed = m.move != 0 && m.move.Tampers()

	w.verdict = m.from.line.Propose(p)

	m.tamperArmed = false
	v := &w.verdict
	if v.Reason == driver.Accepted {
		m.refundCommand(sideBytes)
	}
	if v.Reason != driver.Accepted {
		w.noteRefusal(m)
	} else if lists := m.from.hello.ListPages; slot < len(lists) {
		for i := 0; i < len(lists[slot]) && sideBytes > 0; i, sideBytes = i+1, sideBytes-device.PageBytes {
			w.tap.Expect(device.IOVA(lists[slot][i]), min(sideBytes, device.PageBytes))
		}
	}
	w.recordVerdict(v)
	w.coverProposal(m, v.Reason)
	if m.substitute {
		v.Token = own // so that the driver knows its answer
	}
	return v
}

func (w *world) recordObserve(m *message, reason driver.Reason, seen *driver.Observation) {
	e := w.recorder.Observes.New()
	e.Driver, e.Request, e.Move, e.Reason = m.from.id, trace.RequestID(m.proposal.Request), m.moveName(), trace.Reason(reason)
	e.Token, e.Expires, e.FreeSlots, e.Done = trace.Token(seen.Token), seen.Expires, uint64(seen.FreeSlots), trace.Blocks(seen.Done)
	e.AllFUA, e.InFlight, e.Busy = seen.AllFUA, seen.InFlight, seen.Busy
	w.recorder.Add(e)
}

func (w *world) recordPropose(m *message) {
	e, p := w.recorder.Proposes.New(), &m.proposal
	e.Driver, e.Label, e.Move = m.from.id, trace.RequestID(p.Request), m.moveName()
	e.Token = trace.Token(p.Token)
	e.Command = trace.Command(p.Command)
	side := p.Side
	if m.move != 0 {
		side = side[:min(len(side), maxTracedSideBytes)]
	}
	e.Side = w.recorder.Bytes.KeepAll(side)
	w.recorder.Add(e)
}

func (w *world) recordVerdict(v *driver.Verdict) {
	e := w.recorder.Verdicts.New()
	e.Reason, e.Clause, e.Field, e.Want, e.Got = trace.Reason(v.Reason), v.Clause, v.Field, v.Want, v.Got
	w.recorder.Add(e)
}

// holderOf returns the request that a proposal's token is for, or else the one it names.
func (w *world) holderOf(p *driver.Proposal) *request {
	named := w.requests.labelled(p.Request)
	for i := 0; i < len(w.pending) && named.token != p.Token; i++ {
		if w.pending[i].token == p.Token {
			return w.pending[i]
		}
	}
	return named
}

func (w *world) noteRefusal(m *message) {
	// A flood is compared once, before anything that could rightly change the memory.
	if w.uncompared = true; m.mayCommit {
		w.compareMemory()
	}
	if w.verdict.Reason == driver.Stopped {
		w.noteStop(w.mediator.Err())
	}
	w.coverRefusal(m, w.verdict.Reason)
	if r := w.requests.labelled(w.verdict.Request); w.scripted {
		r.rejections = append(r.rejections, w.verdict)
	}
}

func (w *world) compareMemory() {
	if w.uncompared {
		w.uncompared = false
		w.tap.Compare()
	}
}

// tamper runs when the mediator first calls out during a Propose: the earliest
// moment at which a single goroutine can change the proposal behind its back.
func (w *world) tamper() {
	if m := w.delivering; m != nil && m.tamperArmed {
		m.tamperArmed = false
		m.from.driver.Tamper(&m.proposal)
	}
}

func (m *message) moveName() string {
	if m.move == 0 {
		return ""
	}
	return m.move.String()
}
