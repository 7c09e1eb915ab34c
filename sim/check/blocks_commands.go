package check

import (
	"math"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/trace"
)

// blockMaxOutstanding is far past any mediator's depth, and keeps the search for
// conflicts short in a senseless trace.
const blockMaxOutstanding = 1024

// blockCommand is an outstanding command. It acts on the media when it ends, since
// no read of its blocks that is judged can overlap it.
type blockCommand struct {
	id     trace.CommandID
	opcode uint8
	fua    bool
	// opaque says that its effect cannot be told: it leaves its blocks
	// indeterminate, its data is not judged, and as a flush it covers nothing.
	opaque bool
	// doorbell is the entry at which it was submitted.
	doorbell int
	// span is its blocks; for a discard, the hull of its ranges.
	span media.Span
	// request owns it, or is zero, and offset is its place in that request's buffer.
	request trace.RequestID
	offset  trace.Blocks
	// shift is how far the LBAs that the request meant are from the command's.
	shift trace.LBA
}

func (b *blockCommand) blocks() trace.Blocks { return trace.Blocks(b.span.End - b.span.First) }

func (c *blockChecker) ring(doorbell *trace.Doorbell, at int) {
	c.outstanding = append(c.outstanding, blockCommand{doorbell: at})
	last := len(c.outstanding) - 1
	b := &c.outstanding[last]
	b.interpret(doorbell, c.trace.Setup.Namespace)
	if b.opcode != opFlush {
		c.attribute(b)
	}
	for i := range c.outstanding[:last] {
		other := &c.outstanding[i]
		if other.span.Overlaps(b.span) && (other.opcode != opRead || b.opcode != opRead) {
			other.opaque, b.opaque = true, true
		}
		if other.id == b.id || last >= blockMaxOutstanding {
			c.lostTrack = true
		}
	}
}

func (b *blockCommand) interpret(doorbell *trace.Doorbell, namespace uint32) {
	const allNamespaces = math.MaxUint32
	var d command
	d.read(&doorbell.Command)
	b.id, b.opcode, b.fua = d.id, d.opcode, d.fua
	b.span = media.NewSpan(d.lba, d.blocks)
	fusedOrSGL := doorbell.Command[1] != 0
	b.opaque = fusedOrSGL || d.namespace != namespace
	switch d.opcode {
	case opRead, opWrite:
	case opFlush:
		b.opaque = d.namespace != namespace && d.namespace != allNamespaces
	case opWriteZeroes:
		if wholeNamespace := doorbell.Command[50]&0x80 != 0; wholeNamespace {
			b.span, b.opaque = media.Everywhere, true
		}
	case opDiscard:
		b.span = blockDiscardHull(doorbell.Side, d.ranges)
		if len(doorbell.Side) < d.ranges*discardRangeBytes {
			b.span, b.opaque = media.Everywhere, true
		}
	default:
		b.span, b.opaque = media.Everywhere, true
	}
}

func blockDiscardHull(side []byte, ranges int) media.Span {
	hull := media.Span{First: media.Everywhere.End}
	for i := range ranges {
		if span := media.NewSpan(discardRange(side, i)); !span.Empty() {
			hull = media.Span{First: min(hull.First, span.First), End: max(hull.End, span.End)}
		}
	}
	if hull.Empty() {
		return media.Span{}
	}
	return hull
}

// attribute gives a command to the request whose token is being proposed. Data is
// known only when it moves between the device and that request's own buffer.
func (c *blockChecker) attribute(b *blockCommand) {
	var r *blockRequest
	if c.proposal != nil {
		r = c.requests.find(c.tokens.owner(&c.proposal.Token, b.doorbell))
	}
	movesData := b.opcode == opRead || b.opcode == opWrite
	if r == nil {
		b.opaque = b.opaque || movesData
		return
	}
	b.request, b.offset, b.shift = r.Request, r.confirmed, r.LBA+trace.LBA(r.confirmed)-b.span.First
	r.lastPiece, r.lastDoorbell = media.Never, b.doorbell
	r.lackedFUA = r.lackedFUA || !b.fua
	sameOp := r.Op == trace.Read && b.opcode == opRead || r.Op == trace.Write && b.opcode == opWrite
	if movesData && (!sameOp || r.confirmed+b.blocks() > r.Blocks) {
		b.opaque = true
	}
}

func (c *blockChecker) complete(completion *trace.Completion, at int) {
	for i := range c.outstanding {
		b := &c.outstanding[i]
		if b.id != completion.ID {
			continue
		}
		if completion.Status == 0 {
			c.confirm(b, at)
		} else {
			c.doubt(b, at)
		}
		last := len(c.outstanding) - 1
		c.outstanding[i] = c.outstanding[last]
		c.outstanding = c.outstanding[:last]
		return
	}
}

// drop ends every outstanding command without a completion.
func (c *blockChecker) drop(at int) {
	for i := range c.outstanding {
		c.doubt(&c.outstanding[i], at)
	}
	c.outstanding = c.outstanding[:0]
}

// confirm applies a command that succeeded.
func (c *blockChecker) confirm(b *blockCommand, at int) {
	r := c.requests.find(b.request)
	if r != nil && b.opcode != opFlush {
		r.confirmed += b.blocks()
		r.lastPiece = at
	}
	switch {
	case b.opaque:
		c.doubt(b, at)
	case b.opcode == opFlush:
		c.media.Flush(b.doorbell)
	case b.opcode == opDiscard:
		c.discard(b, at, c.media.Discard)
	case b.opcode != opRead:
		c.media.Write(b.span, b.written(at), c.bypassesCache(b))
	case r != nil:
		c.judgeRead(b, r, at)
	}
}

// doubt applies a command that may have taken effect in whole, in part or not at all.
func (c *blockChecker) doubt(b *blockCommand, at int) {
	switch {
	case b.opcode == opRead || b.opcode == opFlush:
	case b.opaque:
		c.media.Perhaps(b.span, b.leaves(media.Anything, at))
	case b.opcode == opDiscard:
		c.discard(b, at, c.media.Perhaps)
	case b.opcode == opWrite && b.blocks() <= c.trace.Setup.AtomicBlocks:
		version := b.written(at)
		// A write that is outstanding at a power cut may have completed into the
		// cache, with the host yet to look, and a cache is lost block by block.
		version.Atomic = b.blocks() > 1 && (at != media.Settled || c.bypassesCache(b))
		c.media.Perhaps(b.span, version)
	default:
		c.media.Perhaps(b.span, b.written(at))
		c.media.Perhaps(b.span, b.leaves(trace.Unknown, at))
	}
}

func (c *blockChecker) discard(b *blockCommand, at int, apply func(media.Span, media.Version)) {
	doorbell := c.trace.Entries[b.doorbell].Event.(*trace.Doorbell)
	d := decode(&doorbell.Command)
	if !d.deallocate {
		return
	}
	for _, content := range [...]trace.Content{trace.Zeros, trace.Ones} {
		if reads := c.trace.Setup.Deallocated; reads == content || reads == trace.Unknown {
			for i := range d.ranges {
				apply(media.NewSpan(discardRange(doorbell.Side, i)), b.leaves(content, at))
			}
		}
	}
}

// written is what a write or a write-zeroes leaves when all goes well.
func (b *blockCommand) written(at int) media.Version {
	version := b.leaves(trace.Zeros, at)
	if b.opcode == opWrite {
		version.Value = media.Value{Content: trace.Stamp, Writer: b.request, Shift: b.shift}
	}
	return version
}

func (b *blockCommand) leaves(content trace.Content, at int) media.Version {
	return media.Version{Value: media.Value{Content: content}, Command: b.doorbell, At: at}
}
