package check

import (
	"math"
	"time"

	"github.com/doorbell/doorbell/sim/check/internal/extents"
	"github.com/doorbell/doorbell/sim/trace"
)

// maxSlots is as many as an Observe can describe.
const maxSlots = 64

// blockClaim is the blocks that a command or a request reads or changes. The zero value claims nothing.
type blockClaim struct {
	extents.Span
	reads bool
}

func (c blockClaim) conflicts(other blockClaim) bool {
	return c.Overlaps(other.Span) && !(c.reads && other.reads)
}

// claimOf gives what a command claims, and how many blocks it names. A discard
// claims from its lowest block to its highest.
func claimOf(c *command, side []byte) (blockClaim, trace.Blocks) {
	if c.opcode != opDiscard {
		return blockClaim{extents.NewSpan(c.lba, c.blocks), c.opcode == opRead}, c.blocks
	}
	hull, total := extents.Span{First: math.MaxUint64}, trace.Blocks(0)
	for i := range c.ranges {
		if lba, blocks := discardRange(side, i); blocks > 0 {
			hull.First, hull.End, total = min(hull.First, lba), max(hull.End, extents.NewSpan(lba, blocks).End), total+blocks
		}
	}
	return blockClaim{Span: hull}, total
}

// outstandingCommand is a command that has reached the doorbell and has not ended.
type outstandingCommand struct {
	claim      blockClaim
	id         trace.CommandID
	flush, fua bool
	// unread says that its completion lay in the queue when a reset began.
	unread bool
	// slot is -1, and request nil, when no proposal accounts for them.
	slot    int
	request *requestState
	blocks  trace.Blocks
	// listPages hold its side bytes.
	listPages []trace.IOVA
	entry     int
	at        time.Duration
}

type commandLedger struct {
	outstanding []outstandingCommand
	heldSlots   uint64
	// slotEntries holds, for each slot, the entry that last took or freed it.
	slotEntries   [maxSlots]int
	lastCompleted trace.RequestID
	// unlogged are the requests whose outcomes are on their way into the log.
	unlogged []trace.RequestID
}

func (l *commandLedger) reset() {
	*l = commandLedger{outstanding: l.outstanding[:0], unlogged: l.unlogged[:0]}
}

// findCommand gives the index of an outstanding command, or -1.
func (l *commandLedger) findCommand(id trace.CommandID) int {
	for i := range l.outstanding {
		if l.outstanding[i].id == id {
			return i
		}
	}
	return -1
}

// conflicting finds an outstanding command of another request that conflicts with a claim, or returns nil.
func (l *commandLedger) conflicting(claim blockClaim, own *requestState) *outstandingCommand {
	for i := range l.outstanding {
		if c := &l.outstanding[i]; c.claim.conflicts(claim) && c.request != own {
			return c
		}
	}
	return nil
}

func (l *ledger) depth() int { return min(max(l.setup.Depth, 0), maxSlots) }

func (l *ledger) freeSlots() uint64 { return (1<<l.depth() - 1) &^ l.heldSlots }

func (l *ledger) listPagesOf(slot int) []trace.IOVA {
	if slot < 0 || slot >= len(l.listPages) {
		return nil
	}
	return l.listPages[slot]
}

func (l *ledger) ring(e *trace.Doorbell, sent *command) {
	l.outstanding = append(l.outstanding, outstandingCommand{})
	c := &l.outstanding[len(l.outstanding)-1]
	c.id, c.flush, c.fua, c.entry, c.at = sent.id, sent.opcode == opFlush, sent.fua, l.entry, l.now
	c.claim, c.blocks = claimOf(sent, e.Side)
	c.slot, c.request = l.proposal.slot, l.proposal.request
	pages := l.listPagesOf(c.slot)
	c.listPages = pages[:min(len(pages), (len(e.Side)+trace.PageBytes-1)/trace.PageBytes)]

	l.controllerOff, l.proposal.doorbellEntry = false, l.entry
	if r := c.request; r != nil {
		r.commands++
		r.commandEntry, r.flushSent = l.entry, r.flushSent || c.flush
	}
	l.occupy(c)
}

func (l *ledger) occupy(c *outstandingCommand) {
	if c.slot >= 0 {
		l.heldSlots |= 1 << c.slot
	}
	if r := c.request; r != nil {
		r.inFlight++
		l.overtake(r)
	}
	l.markStaleTokens(c)
}

// reserve has the open proposal take its slot and its blocks, as its command will, for the rest of its batch to meet.
func (l *ledger) reserve() {
	p := &l.proposal
	c := outstandingCommand{slot: p.slot, request: p.request, entry: l.entry}
	c.claim, _ = claimOf(&p.command, p.event.Side)
	if c.slot >= 0 && l.heldSlots>>c.slot&1 != 0 {
		c.slot = -1 // it stays another command's
	}
	l.outstanding = append(l.outstanding, c)
	l.occupy(&c)
}

// releaseReserved undoes that, but for the tokens that went stale. It is given the number of commands that had been rung.
func (l *ledger) releaseReserved(rung int) {
	for _, c := range l.outstanding[rung:] {
		if c.slot >= 0 {
			l.heldSlots &^= 1 << c.slot
		}
		if c.request != nil {
			c.request.inFlight--
		}
	}
	l.outstanding = l.outstanding[:rung]
}

// complete takes the index that findCommand gave for the completion.
func (l *ledger) complete(e *trace.Completion, index int) {
	if index < 0 {
		l.lastCompleted = 0
		l.obligeToStop("a completion that matches no outstanding command")
		l.stopExcused = l.stopExcused || !e.Phantom
		return
	}
	if !l.listed(e.Status) {
		l.demandStop("a status that the specification does not list")
	}
	// The mediator acts on no completion before all those of its poll are logged, so it may yet stop at an earlier one.
	followsError := l.errorMayStop && len(l.unlogged) > 0
	l.errorMayStop = followsError || e.Status != 0 && !l.setup.OutcomesComplete
	r := l.outstanding[index].request
	if l.undefined == trace.UndefinedOutcome && r != nil && r.op == trace.Flush && e.Status == 0 {
		l.demandStop("a completion for which the specification has no single outcome")
	}
	l.lastCompleted = r.name()
	if r != nil {
		r.lastInDoubt = l.mustStop() || followsError
	}
	l.endCommand(index, e.Status == 0)
}

func (l *ledger) endCommand(index int, succeeded bool) {
	c := &l.outstanding[index]
	l.markStaleTokens(c)
	if c.slot >= 0 {
		l.heldSlots &^= 1 << c.slot
	}
	if c.request != nil {
		l.credit(c.request, c, succeeded)
	}
	last := len(l.outstanding) - 1
	l.outstanding[index] = l.outstanding[last]
	l.outstanding = l.outstanding[:last]
}

// credit counts a command toward its request. Whether it was the right command is
// the business of refinement alone.
func (l *ledger) credit(r *requestState, c *outstandingCommand, succeeded bool) {
	r.inFlight--
	r.idles, r.lastPiece, r.commandEntry = 0, 0, l.entry
	r.budgetUse.observations, r.budgetUse.sawExpiry = 0, false
	if r.isPending() {
		l.oweNotices(r)
	}
	switch {
	case !succeeded:
		r.broken = true
	case c.flush:
		r.flushed = r.left() == 0
	default:
		r.lastPiece = min(c.blocks, r.left())
		r.confirmed += r.lastPiece
		r.lacksFUA = r.lacksFUA || !c.fua
	}
	if r.isPending() && r.settledEntry == noEntry && (r.broken || r.carriedOut() && !r.needsFlush(l.setup)) {
		r.settledEntry = l.entry
		l.settled++
	}
}

// markStaleTokens notes which live tokens go stale because a command begins or ends.
func (l *ledger) markStaleTokens(c *outstandingCommand) {
	l.changeEntry = l.entry
	if c.slot >= 0 {
		l.slotEntries[c.slot] = l.entry
	}
	if l.liveTokens == 0 {
		return
	}
	for _, r := range l.pending {
		if r.token >= 0 && (r == c.request || c.claim.conflicts(r.remaining())) {
			r.staleEntry = l.entry
		}
	}
}
