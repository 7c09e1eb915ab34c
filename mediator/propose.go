package mediator

import (
	"fmt"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// Propose validates a proposal and commits it, or rejects it with no effect that
// the device or a client could see. Either way its token is consumed.
func (p *Port) Propose(offered *driver.Proposal) driver.Verdict {
	m := p.m
	m.commitLock.Lock()
	defer m.commitLock.Unlock()

	verdict := m.consider(p, offered)
	if verdict.Reason == driver.Accepted {
		verdict.Reason = m.commit()
	}
	m.counts.answers[verdict.Reason]++
	return verdict
}

// ProposeBatch is [Port.Propose] for several proposals, each validated against the state that the earlier ones
// leave. Those that are accepted share one doorbell, and one sync if the log is a commitlog.Batcher. If the
// mediator stops before that doorbell, none of them is sent. It returns their verdicts, in the memory of reused.
func (p *Port) ProposeBatch(offered []driver.Proposal, reused []driver.Verdict) []driver.Verdict {
	m := p.m
	m.commitLock.Lock()
	defer m.commitLock.Unlock()

	verdicts := reused[:0]
	for i := range offered {
		verdicts = append(verdicts, m.consider(p, &offered[i]))
	}
	committed := m.commit()
	for i := range verdicts {
		if verdicts[i].Reason == driver.Accepted {
			verdicts[i].Reason = committed
		}
		m.counts.answers[verdicts[i].Reason]++
	}
	return verdicts
}

// consider accepts a proposal into the batch, or rejects it.
func (m *Mediator) consider(from *Port, offered *driver.Proposal) driver.Verdict {
	// The driver may go on changing its proposal, so only the copy is ever read.
	private := &m.proposal
	private.copyFrom(offered, m)

	verdict := m.validate(from, private, m.config.Clock.Now())
	if verdict.Reason == driver.Accepted {
		m.accept(private)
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
	if r.token.stale || p.slot != nil && p.slot.changedAt > r.token.observedAt || m.meetsHold(p, now) {
		if r.token.charged {
			r.observations-- // it lost a race, which is no fault
		}
		m.loseRace(r)
		return driver.Verdict{Reason: driver.Stale}
	}

	verdict := m.validateCommand(p)
	if verdict.Reason != driver.Accepted {
		r.wrongProposals++
		from.lastWrong = verdict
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
