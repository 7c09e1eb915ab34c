package check

import "github.com/doorbell/doorbell/sim/trace"

// This part of the progress check gives each reset, fail-stop and failed start a cause of its own.

// onReset requires a cause for a reset. The violation is provisional, since a Stop may follow and say more.
func (c *progressCheck) onReset(again bool) {
	if again {
		return
	}
	c.resetHadCause = !c.up || c.stopped() || c.hasCauseToStop() || c.fatalEntry != noEntry
	answered := noEntry
	for i := range c.outstanding {
		switch late := &c.outstanding[i]; {
		case !c.reached(late.at, c.setup.CommandTimeout):
		case late.unread:
			answered = late.entry
		default:
			c.resetHadCause = true
		}
	}
	if c.resetHadCause {
		return
	}
	c.provisionally(func() {
		if answered != noEntry {
			c.fail(0, answered, "the controller was reset for a command whose completion lay unread in the queue")
		}
		c.fail(0, noEntry, "the controller was reset, though it had not failed and no command had timed out")
	})
}

// onResetWasToStop leaves it to onStop to report a fail-stop that has no cause, since that has the mediator's own words.
func (c *progressCheck) onResetWasToStop() {
	if !c.hasCauseToStop() {
		c.withdrawFrom(c.lastReset.entry)
	}
}

// onStop is called at a Stop or a StartFailed.
func (c *progressCheck) onStop(what, cause string) {
	resetFailed := c.resetEntry >= c.attemptEntry
	switch waited := c.now - c.lastReset.began; {
	case c.removed:
	case resetFailed && waited < c.setup.ReadyTimeout:
		c.fail(0, c.resetEntry, "the mediator gave up on a reset after %v, but the controller may take %v: %q", waited, c.setup.ReadyTimeout, cause)
	case !c.mayStop() && !(resetFailed && (c.resetHadCause || !c.up)):
		c.fail(c.proposal.requestID, noEntry, "the mediator %s though the trace shows no cause: %q", what, cause)
	}
}

// requireFailureNoticed allows one tick interval to find that the controller of an outstanding command has failed.
func (c *progressCheck) requireFailureNoticed(waiting *outstandingCommand) {
	if since := max(waiting.at, c.fatalAt); c.fatalEntry != noEntry && c.watch(since, c.setup.TickInterval) {
		c.fail(waiting.request.name(), c.fatalEntry, "a command of request %d waited %v on a failed controller with no reset, but the tick interval is %v",
			waiting.request.name(), c.now-since, c.setup.TickInterval)
	}
}

func (c *progressCheck) onFault(e *trace.Fault) {
	if isFatalStatus(e) {
		c.quietUntil = 0
	}
	if r := c.request(e.Request); e.Class == trace.Forfeit && r != nil {
		r.budgetUse.exhausted, r.budgetUse.forfeited, c.quietUntil = true, true, 0
	}
}
