package mediator

import (
	"fmt"
	"time"

	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// Propose validates a proposal and commits it, or rejects it with no effect that
// the device or a client could see. Either way its token is consumed.
func (p *Port) Propose(offered *driver.Proposal) driver.Verdict {
	m := p.m
	m.commitLock.Lock()
	defer m.commitLock.Unlock()

	// The driver may go on changing its proposal, so only the copy is ever read.
	private := &m.proposal
	private.copyFrom(offered, m)

	verdict := m.validate(p, private, m.config.Clock.Now())
	if verdict.Reason == driver.Accepted {
		verdict.Reason = m.commit(private)
	}
	verdict.Request, verdict.Token = private.label, private.token
	return verdict
}

// validate checks the token, and then the command against the token's request.
func (m *Mediator) validate(from *Port, p *proposal, now time.Duration) driver.Verdict {
	if reason := from.admitMessage(); reason != driver.Accepted {
		return driver.Verdict{Reason: reason}
	}
	r, reason := from.redeem(p.token)
	if reason != driver.Accepted {
		return driver.Verdict{Reason: reason}
	}
	p.request = r
	if r.overBudget || r.wrongProposals == m.config.ProposalBudget {
		return driver.Verdict{Reason: m.exceedBudget(r)}
	}
	if now >= r.token.expires {
		return driver.Verdict{Reason: driver.Expired}
	}
	if r.changedAt > r.token.observedAt || p.slot != nil && p.slot.changedAt > r.token.observedAt || m.meetsHold(p, now) {
		if r.token.charged {
			r.observations-- // it lost a race, which is no fault
		}
		m.loseRace(r)
		return driver.Verdict{Reason: driver.Stale}
	}

	verdict := m.validateCommand(p)
	if verdict.Reason != driver.Accepted {
		r.wrongProposals++
	}
	return verdict
}

var reasonForRuling = [...]driver.Reason{
	spec.Mismatch:     driver.Mismatch,
	spec.NotPermitted: driver.NotPermitted,
	spec.Busy:         driver.Busy,
}

// validateCommand asks the specification. The mediator adds only what its own
// tables cannot hold, whatever a specification may say.
func (m *Mediator) validateCommand(p *proposal) driver.Verdict {
	if p.request.slot != nil {
		return driver.Verdict{Reason: driver.NotPermitted, Clause: "a request has one command at a time"}
	}
	if verdict := p.decode(); verdict.Reason != driver.Accepted {
		return verdict
	}
	p.facts = m.facts(p.request)
	judgement := m.config.Spec.Validate(&p.facts, &p.decoded)
	switch {
	case judgement.Ruling == spec.Undefined:
		m.failStop(fmt.Errorf("the specification is undefined or ambiguous on a command for request %d: %s", p.request.ID, judgement.Clause))
		return driver.Verdict{Reason: driver.Stopped, Clause: judgement.Clause}
	case judgement.Ruling != spec.Permitted:
		return p.refusal(judgement)
	case p.slot == nil || p.slot.request != nil:
		return driver.Verdict{Reason: driver.NotPermitted, Clause: "a slot holds one command", Field: spec.FieldSlot.String(), Got: uint64(p.command.ID())}
	}
	p.permit = judgement.Permit
	return driver.Verdict{}
}

func (p *proposal) refusal(judgement spec.Judgement) driver.Verdict {
	verdict := driver.Verdict{
		Reason: reasonForRuling[judgement.Ruling],
		Clause: judgement.Clause,
		Field:  judgement.Field.String(),
		Want:   judgement.Want,
		Got:    judgement.Got,
	}
	if judgement.Field == spec.FieldDMA && p.dmaWant != p.dmaGot {
		verdict.Want, verdict.Got = p.dmaWant, p.dmaGot
	}
	return verdict
}

// commit makes the effect. The device gets the validated copy, with only the command id rewritten.
func (m *Mediator) commit(p *proposal) driver.Reason {
	r, s := p.request, p.slot
	p.command.SetID(s.nextCommandID())

	intent := commitlog.Record{Kind: commitlog.Intent, Request: uint64(r.ID), Command: p.command, Side: p.side}
	if err := m.log(intent); err != nil {
		m.failStop(err)
		return driver.Stopped
	}

	m.slots.occupy(s, command{
		request: r,
		id:      p.command.ID(),
		intent:  m.record.Sequence,
		permit:  p.permit,
		extent:  p.extent,
		blocks:  p.blocks(),
		fua:     p.decoded.Fields[spec.FieldFUA] != 0,
		isFlush: p.isFlush(),
	})
	r.slot, r.started = s, true
	m.recordChange(s)
	m.overtake(r.owner)

	s.writeList(p.side)
	m.adapter.Submit(&p.command)
	// The device's time starts at the doorbell, however long the log took.
	s.timeoutAt = m.config.Clock.Now() + m.config.CommandTimeout
	m.wakeAt = min(m.wakeAt, s.timeoutAt)
	return driver.Accepted
}

// recordChange makes stale the tokens that a command's start or end concerns, and no others.
func (m *Mediator) recordChange(s *slot) {
	m.version++
	s.changedAt = m.version
	for _, r := range m.pending {
		if r == s.request || r.remaining().conflicts(s.extent) {
			r.changedAt = m.version
		}
	}
}
