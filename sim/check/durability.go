package check

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/trace"
)

// durabilityCheck requires that a promise of durability was earned by the commands, whether or not
// the power ever fails. What blocks hold after a power cut is judged by the orderCheck.
type durabilityCheck struct {
	ledger *ledger
	first  *Violation
	// flushed is the Doorbell of the latest flush that was confirmed. Any request's flush will do.
	flushed int
}

func (c *durabilityCheck) onResult(e *trace.Result, r *requestState) {
	if e.Outcome != trace.OK || !c.ledger.setup.VolatileCache || c.first != nil {
		return
	}
	if r.op == trace.Flush && c.flushed <= r.submitEntry {
		c.fail(r, fmt.Sprintf("a flush is acknowledged only after a confirmed flush submitted after it arrived: request %d had no such flush", r.id))
	}
	if lack := c.lack(r); lack != "" {
		message := fmt.Sprintf("a durable %s is acknowledged only after FUA on all its pieces, or a confirmed flush "+
			"submitted after the last completed: request %d, for LBA %d..%d, %s", r.op, r.id, r.lba, r.lba+trace.LBA(r.blocks)-1, lack)
		if r.pieces.lastConfirmed == media.Never {
			c.fail(r, message, r.pieces.lastDoorbell)
		} else {
			c.fail(r, message, r.pieces.lastDoorbell, r.pieces.lastConfirmed)
		}
	}
}

func (c *durabilityCheck) fail(r *requestState, message string, entries ...int) {
	c.first = &Violation{Durability, BlameMediator, r.id, message, sortedEntries(append(entries, r.submitEntry, c.ledger.entry)...)}
}

// lack says why a write that asked to be durable is not, or returns "".
func (c *durabilityCheck) lack(r *requestState) string {
	switch p := &r.pieces; {
	case !r.durable || r.op != trace.Write && r.op != trace.WriteZeroes || r.blocks == 0:
	case p.confirmed == 0 || p.lastConfirmed == media.Never:
		return "had no confirmed last piece"
	case c.flushed > p.lastConfirmed:
	case p.lackedFUA:
		return "had neither FUA nor such a flush"
	case !c.ledger.setup.TrustFUA:
		return "had only FUA, which this device is not trusted with"
	}
	return ""
}
