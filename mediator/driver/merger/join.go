package merger

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// command is one that is being prepared, or has been proposed.
type command struct {
	op driver.Op
	// members are in the command's order. One that ends or has to wait is taken out.
	members []*request
	// blocks and ranges are the sums of the members', and limit is the most blocks that all of them allow. A flush ignores them.
	blocks, limit nvme.Blocks
	ranges        int

	slot driver.Slot
	// token is the first member's, which the verdict echoes. It is zero until the command is proposed.
	token driver.Token
	// isClosed says that a member has its observation. Each later member would keep that one waiting for longer.
	isClosed bool
	isOver   bool

	nextSpare *command
}

func (c *command) first() *request { return c.members[0] }
func (c *command) last() *request  { return c.members[len(c.members)-1] }

func (c *command) isProposed() bool { return c.token != driver.Token{} }

// needsNeighbours reports whether the members of such a command must be adjacent.
func needsNeighbours(op driver.Op) bool { return op != driver.Flush && op != driver.Discard }

// newCommand returns a command with one member, who does not know of it yet.
func (d *merger) newCommand(r *request) *command {
	c := d.spareCommands
	if c == nil {
		c = &command{members: make([]*request, 0, driver.MaxMembers)}
	}
	d.spareCommands = c.nextSpare
	*c = command{op: r.next(), members: append(c.members[:0], r), blocks: r.Blocks, limit: d.limitFor(r), ranges: rangesFor(r.Blocks)}
	return c
}

func (d *merger) insert(c *command, at int, r *request) {
	c.members = slices.Insert(c.members, at, r)
	c.blocks, c.ranges, c.limit = c.blocks+r.Blocks, c.ranges+rangesFor(r.Blocks), min(c.limit, d.limitFor(r))
}

// limitFor returns the most blocks of a command that has r as a member.
func (d *merger) limitFor(r *request) nvme.Blocks {
	limit := d.hello.Limit(r.Op)
	if (r.Op == driver.Write || r.Op == driver.WriteZeroes) && 2 <= r.Blocks && r.Blocks <= d.hello.AtomicBlocks {
		return min(limit, d.hello.AtomicBlocks) // it would be atomic alone, and must stay so
	}
	return limit
}

// mayJoin leaves out a request that goes in pieces, one that is passing an older one on its
// blocks, and one that has been refused too often: it or its company may be the cause.
func (d *merger) mayJoin(r *request) bool {
	op := r.next()
	return d.hello.MaxMembers[op] > 1 && r.elders == 0 && r.setbacks < maxSetbacks &&
		(op == driver.Flush || r.done == 0 && r.Blocks < d.limitFor(r))
}

// hasRoom reports whether c would be within every limit with r as one more member.
func (d *merger) hasRoom(c *command, r *request) bool {
	switch {
	case r.next() != c.op || len(c.members) >= d.hello.MaxMembers[c.op] || !d.mayJoin(r) || !d.mayJoin(c.first()):
		return false
	case c.op == driver.Flush:
		return true
	case c.op == driver.Discard && c.ranges+rangesFor(r.Blocks) > d.hello.MaxRanges:
		return false
	}
	return c.blocks+r.Blocks <= min(c.limit, d.limitFor(r))
}

// follows reports whether b can come right after a in one command. Buffers meet only at page
// boundaries. One that has not been observed is taken to, unless a wrong guess would put the other back again.
func (d *merger) follows(a, b *request) bool {
	switch op := a.next(); {
	case !needsNeighbours(op):
		return true
	case a.end() != b.LBA:
		return false
	case !op.MovesData():
		return true
	case !a.hasBeenSeen():
		return !b.wasPutBack && b.seen.offsetBytes == 0
	case !b.hasBeenSeen():
		return !a.wasPutBack && d.endsAtPage(a)
	}
	return d.endsAtPage(a) && b.seen.offsetBytes == 0
}

func (r *request) hasBeenSeen() bool { return r.seen.token != driver.Token{} }

func (d *merger) endsAtPage(r *request) bool {
	return (r.seen.offsetBytes+int(r.Blocks)*d.hello.BlockBytes)%nvme.PageBytes == 0
}

func rangesFor(blocks nvme.Blocks) int { return int((blocks-1)/nvme.MaxRangeBlocks) + 1 }
