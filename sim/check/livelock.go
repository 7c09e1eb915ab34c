package check

import "github.com/doorbell/doorbell/sim/trace"

// livelockCheck requires that a run comes to rest: budgets and deadlines bound what any driver can make it do.
type livelockCheck struct{ baseCheck }

func (c *livelockCheck) onLivelock(e *trace.Livelock) {
	c.fail(0, noEntry, "the run was still going after %d steps with no request submitted or ended, and no piece finished", e.Steps)
}
