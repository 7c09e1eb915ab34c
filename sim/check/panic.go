package check

import "github.com/doorbell/doorbell/sim/trace"

// panicCheck requires that nothing a driver, a device or a log does can panic trusted code.
type panicCheck struct{ baseCheck }

func (c *panicCheck) onPanic(e *trace.Panic) {
	c.fail(c.proposal.requestID, noEntry, "trusted code panicked: %s", e.Message)
}
