package check

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/trace"
)

// The budgets are part of the progress check: a driver is cut off when it has spent
// one, and no sooner. A trace that states no budgets is not judged on them.

// budgetUse is what a request's owner has used of its budgets for it.
type budgetUse struct {
	observations, wrongProposals int
	// tokenCharged says that the latest token's observation was counted.
	tokenCharged bool
	exhausted    bool
	// forfeited says that the host has declared it exhausted.
	forfeited bool
	// sawExpiry says that a token for this piece was held up until it expired, which costs an observation.
	sawExpiry bool
}

// messageCount counts a driver's messages since that budget was renewed, by a change or by the mediator's
// timers. A trace may not show each run of the timers, so there are two counts.
type messageCount struct {
	atMost, atLeast tally
	// mayBeCutOff says that a refusal may have been for this budget.
	mayBeCutOff bool
}

type tally struct{ count, since int }

// add counts one more since an entry.
func (t *tally) add(since int) {
	if t.since != since {
		*t = tally{since: since}
	}
	t.count++
}

func (c *progressCheck) countMessage(id trace.DriverID) {
	driver, renewed := c.driver(id), max(c.changeEntry, c.wakeEntry)
	driver.atMost.add(renewed)
	driver.atLeast.add(max(renewed, c.stallEntry))
}

func (c *progressCheck) judgesBudgets() bool { return c.setup.MessageBudget > 0 }

// onObserve is given the request that was asked about, or nil if it is not pending.
func (c *progressCheck) onObserve(e *trace.Observe, r *requestState) {
	c.countMessage(e.Driver)
	if r == nil || r.owner != e.Driver || e.Reason != trace.Accepted && e.Reason != trace.OverBudget {
		c.onAnswer(e.Driver, e.Request, nil, e.Reason, false)
		return
	}
	s := &r.budgetUse
	couldGoAhead := r.inFlight == 0 && !c.mustWait(r)
	c.onAnswer(e.Driver, r.id, r, e.Reason, s.exhausted || couldGoAhead && s.observations >= c.setup.ObservationBudget)
	if e.Reason == trace.Accepted {
		if s.tokenCharged = couldGoAhead; couldGoAhead {
			s.observations++
		}
	}
}

func (c *progressCheck) chargeProposal(reason trace.Reason) {
	p := &c.proposal
	if p.tokenIsDead() || p.request == nil || reason == trace.Stopped {
		c.onAnswer(p.event.Driver, p.requestID, nil, reason, false)
		return
	}
	s := &p.request.budgetUse
	c.onAnswer(p.event.Driver, p.requestID, p.request, reason, s.exhausted || s.wrongProposals >= c.setup.ProposalBudget)
	switch reason {
	case trace.Expired:
		s.sawExpiry = true
	case trace.Stale:
		if s.tokenCharged {
			s.observations = max(s.observations-1, 0)
		}
	case trace.Busy, trace.Mismatch, trace.NotPermitted, trace.Malformed:
		s.wrongProposals++
	}
}

// onAnswer is called for every answer to a driver. spent says that the budget for r has run out.
func (c *progressCheck) onAnswer(id trace.DriverID, request trace.RequestID, r *requestState, reason trace.Reason, spent bool) {
	driver := c.driver(id)
	if !c.judgesBudgets() {
		if reason == trace.OverBudget && driver.expiryEntry == 0 {
			c.blameForBudget(id, request)
		}
		return
	}
	mayBeOver := driver.atMost.count > c.setup.MessageBudget
	isOver := driver.atLeast.count > c.setup.MessageBudget && c.judgesNotices()
	driver.mayBeCutOff = driver.mayBeCutOff || reason == trace.OverBudget && mayBeOver
	switch {
	case reason == trace.Stopped:
	case reason != trace.OverBudget && spent:
		c.fail(request, r.dispatchEntry, "driver %d had spent its budget for request %d, yet its answer was %s", id, request, reason)
	case reason != trace.OverBudget && isOver:
		c.fail(request, noEntry, "driver %d had sent its budget of %d messages while nothing changed, yet its answer was %s", id, c.setup.MessageBudget, reason)
	case reason != trace.OverBudget:
	case spent && !isOver:
		forgiven := r.budgetUse.exhausted || r.budgetUse.sawExpiry
		if r.budgetUse.exhausted, c.quietUntil = true, 0; !forgiven {
			c.blameForBudget(id, request)
		}
	case driver.mayBeGone():
		forgiven := driver.cutOff || driver.expiryEntry > driver.atMost.since
		if driver.cutOff, c.quietUntil = true, 0; !forgiven {
			c.blameForBudget(id, request)
		}
	default:
		c.fail(request, noEntry, "driver %d was refused as over-budget, but had spent no budget", id)
	}
}

// blameForBudget is not called where messages were held up until their tokens expired, and so spent that budget.
func (c *progressCheck) blameForBudget(id trace.DriverID, request trace.RequestID) {
	if !c.driver(id).hostile {
		c.blameDriver(request, noEntry, "driver %d went over budget%s, though none of its tokens had expired", id, c.spentBudget(request))
	}
}

// isAbandoned says that the request's owner can no longer work on it.
func (c *progressCheck) isAbandoned(r *requestState) bool {
	return r.orphaned || r.budgetUse.exhausted || c.driver(r.owner).cutOff
}

// spentBudget names the budget that a refusal was for, and the setting of a scenario that changes it.
func (c *progressCheck) spentBudget(id trace.RequestID) string {
	switch r := c.request(id); {
	case !c.judgesBudgets():
		return ""
	case r == nil || !r.budgetUse.exhausted:
		return fmt.Sprintf(": past the message budget of %d while nothing changed (mediator messages=)", c.setup.MessageBudget)
	case r.budgetUse.wrongProposals >= c.setup.ProposalBudget:
		return fmt.Sprintf(": past the proposal budget of %d wrong ones for request %d (mediator proposals=)", c.setup.ProposalBudget, id)
	}
	return fmt.Sprintf(": past the observation budget of %d for one piece of request %d (mediator observations=)", c.setup.ObservationBudget, id)
}
