package check

import "github.com/doorbell/doorbell/sim/trace"

// This part of the progress check says when a request may be refused: with exactly the limit of others
// pending, after a fail-stop, for an invalid call, a failed mapping or a command that the controller
// lacks, or when it has no driver.

func (c *progressCheck) onRefusal(e *trace.Refusal, r *requestState) {
	others := len(c.pending) - 1
	switch {
	case c.setup.MaxPending == 0, c.stopped(), r.mustBeRefused, c.lacks(r.op):
	case e.Full != (others >= c.setup.MaxPending):
		c.fail(r.id, noEntry, "request %d was refused with %d others pending and a limit of %d: %q", r.id, others, c.setup.MaxPending, e.Cause)
	case !e.Full && !c.mayLackDriver(r):
		c.fail(r.id, noEntry, "request %d was refused though the trace shows no cause: %q", r.id, e.Cause)
	}
}

// onAdmitted is called at a request's first Dispatch.
func (c *progressCheck) onAdmitted(r *requestState, by trace.DriverID) {
	if r.asked != 0 && by != r.asked && !(c.driver(r.asked).mayBeGone() && c.driver(by).fallback) {
		c.fail(r.id, noEntry, "request %d was submitted for driver %d, yet went to driver %d", r.id, r.asked, by)
	}
	switch limit := c.setup.MaxPending; {
	case limit == 0:
	case len(c.pending) > limit:
		c.fail(r.id, noEntry, "request %d was taken with %d others pending, but the limit is %d", r.id, len(c.pending)-1, limit)
	case c.lacks(r.op):
		c.fail(r.id, noEntry, "request %d was taken, but the controller has no %s", r.id, r.op)
	}
}

func (l *ledger) lacks(op trace.Op) bool {
	return op == trace.WriteZeroes && l.setup.MaxZeroes == 0 || op == trace.Discard && l.setup.MaxDiscard == 0
}

// mayLackDriver says that the driver which the client asked for is gone, and no fallback stands in. If the trace does not say which that was, any will do.
func (c *progressCheck) mayLackDriver(r *requestState) (may bool) {
	for id, driver := range c.drivers {
		if driver.fallback && !driver.mayBeGone() {
			return false
		}
		may = may || driver.mayBeGone() && (r.asked == 0 || r.asked == trace.DriverID(id))
	}
	return may
}
