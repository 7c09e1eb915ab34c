package check

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/trace"
)

// bypassesCache says whether a write is durable as soon as it is confirmed.
func (c *blockChecker) bypassesCache(b *blockCommand) bool {
	return !c.trace.Setup.VolatileCache || b.fua && c.trace.Setup.TrustFUA
}

// judgeAcknowledgement refuses a promise of durability that the commands have not
// earned, whether or not a power cut ever calls it in. Any request's flush will do.
func (c *blockChecker) judgeAcknowledgement(r *blockRequest, result *trace.Result, at int) {
	if result.Outcome != trace.OK || !c.trace.Setup.VolatileCache || c.durability != nil {
		return
	}
	var message string
	entries := [...]int{r.submitted, at, -1, -1}
	switch {
	case r.Op == trace.Flush && !c.media.FlushedSince(r.submitted):
		message = fmt.Sprintf("a flush is acknowledged only after a confirmed flush submitted after it arrived: "+
			"request %d had none", r.Request)
	case r.Durable && (r.Op == trace.Write || r.Op == trace.WriteZeroes) && r.Blocks > 0:
		lack := c.durabilityLack(r)
		if lack == "" {
			return
		}
		message = fmt.Sprintf("a durable %s is acknowledged only after FUA on all its pieces, or a confirmed flush "+
			"submitted after the last completed: request %d, for LBA %d..%d, %s",
			r.Op, r.Request, r.LBA, r.LBA+trace.LBA(r.Blocks)-1, lack)
		if r.lastDoorbell != 0 {
			entries[2] = r.lastDoorbell
		}
		if r.lastPiece != media.Never {
			entries[3] = r.lastPiece
		}
	default:
		return
	}
	c.durability = &Violation{
		Check: Durability, Blame: BlameMediator, Request: r.Request, Message: message,
		Entries: orderEntries(entries[0], entries[1], entries[2], entries[3]),
	}
}

// durabilityLack says why a write is not yet durable, or nothing when it is.
func (c *blockChecker) durabilityLack(r *blockRequest) string {
	switch {
	case r.confirmed == 0 || r.lastPiece == media.Never:
		return "had no confirmed last piece"
	case c.media.FlushedSince(r.lastPiece):
		return ""
	case r.lackedFUA:
		return "had neither"
	case !c.trace.Setup.TrustFUA:
		return "had only FUA, which this device is not trusted with"
	}
	return ""
}
