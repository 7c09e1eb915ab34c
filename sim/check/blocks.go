package check

import (
	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/trace"
)

// blockChecker replays the commands at the doorbell against what NVMe allows each
// block to hold. It serves two checks, order and durability.
type blockChecker struct {
	trace       *trace.Trace
	media       media.Media
	requests    blockRequests
	tokens      blockTokens
	outstanding []blockCommand
	// proposal is the Propose that has no Verdict yet, if there is one.
	proposal *trace.Propose
	// lastCut is the entry of the latest power cut.
	lastCut int
	// lookahead is how many more entries the search for reads' results may visit.
	lookahead int
	// lostTrack says that completions could not be told apart, so that nothing is
	// known of the blocks from there on.
	lostTrack bool

	order, durability *Violation
}

// check returns the first violation of order, if any, and then that of durability.
func (c *blockChecker) check(t *trace.Trace) []Violation {
	c.reset(t)
	for at := range t.Entries {
		c.step(at, t.Entries[at].Event)
		if c.lostTrack {
			break
		}
	}
	var violations []Violation
	for _, v := range [...]*Violation{c.order, c.durability} {
		if v != nil {
			violations = append(violations, *v)
		}
	}
	return violations
}

func (c *blockChecker) reset(t *trace.Trace) {
	cuts := 0
	for i := range t.Entries {
		if _, ok := t.Entries[i].Event.(*trace.PowerCut); ok {
			cuts++
		}
	}
	c.trace = t
	c.media.Reset(t.Setup.Initial, cuts)
	c.requests.clear()
	c.tokens.reset(t)
	c.outstanding, c.proposal, c.lostTrack = c.outstanding[:0], nil, false
	c.lookahead = orderMaxPendingReads * len(t.Entries)
	c.order, c.durability = nil, nil
}

func (c *blockChecker) step(at int, event trace.Event) {
	switch e := event.(type) {
	case *trace.Submit:
		c.requests.add(e, at)
	case *trace.Refusal:
		c.requests.remove(e.Request)
	case *trace.Result:
		if r := c.requests.find(e.Request); r != nil {
			c.judgeAcknowledgement(r, e, at)
			c.requests.remove(e.Request)
		}
	case *trace.Observe:
		c.tokens.issue(e)
	case *trace.Propose:
		c.proposal = e
	case *trace.Verdict:
		c.proposal = nil
	case *trace.Doorbell:
		c.ring(e, at)
	case *trace.Completion:
		if !e.Phantom {
			c.complete(e, at)
		}
	case *trace.Halted:
		c.drop(media.Never)
	case *trace.Crash:
		c.crash()
	case *trace.PowerCut:
		c.crash()
		c.lastCut = at
		c.media.Cut()
		c.drop(media.Settled)
	}
}

func (c *blockChecker) crash() {
	c.requests.clear()
	c.proposal = nil
}
