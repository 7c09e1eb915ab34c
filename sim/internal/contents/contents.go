// Package contents checks what a session's reads return, when blocks hold the user's own data.
//
// The checks of order, durability and linearizability need every written block to be a unique
// stamp. This one keeps a hash of each block instead, and looks only at what the client can see:
//
//   - A read returns what the last acknowledged change left.
//   - Of changes that were pending together, any may have been the last, and a read that was
//     pending with them may see any of them.
//   - A write within the device's atomic size that was lost in a crash may or may not have happened.
//     After any other change that was lost or failed, the block may be torn, and so hold anything.
//   - A power cut may undo any change that was not durable and was not followed by a flush.
//   - A discarded block holds what it held, or reads as deallocated.
//
// Where a block has too many possible values to follow, its next read is counted as unjudged.
package contents

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Call is a request that is over.
type Call struct {
	Step *scenario.Step
	Data []byte
	// Done counts the blocks that are known to be done. Lost says that it was pending at a crash.
	Outcome trace.Outcome
	Done    trace.Blocks
	Lost    bool
}

// Counts are of the blocks that were read.
type Counts struct{ Judged, Wrong, Unjudged uint64 }

// Checker follows the blocks of one device.
type Checker struct {
	Counts Counts

	blocks       blocks
	blockBytes   int
	atomicBlocks uint64
	// seed is random, so that no driver can aim at a collision. Short of one, no verdict depends on it.
	seed        maphash.Seed
	zeros, ones value
	// deallocated holds what a discarded block may read as.
	deallocated []value
	// canLose says that a power cut could undo a change.
	canLose bool
	// unflushed has what blocks held before changes that are not durable yet. ruledOut has what
	// they might have held until a read settled it, which a power cut may unsettle. A flush ends both.
	unflushed, ruledOut history

	// These are scratch memory.
	before, values []value
}

// New returns a checker for a blank model, or for a real drive, which may hold anything and cannot lose power.
func New(device *scenario.Device, onDrive bool) *Checker {
	c := &Checker{blockBytes: device.BlockBytes, atomicBlocks: uint64(device.AtomicBlocks), seed: maphash.MakeSeed(), canLose: !onDrive && !device.NoCache}
	c.blocks = blocks{pages: map[uint64]*[pageBlocks]value{}, several: map[uint64][]value{}}
	c.zeros, c.ones = c.hash(make([]byte, c.blockBytes), 0), c.hash(bytes.Repeat([]byte{0xff}, c.blockBytes), 0)
	if device.Deallocated != "ones" {
		c.deallocated = append(c.deallocated, c.zeros)
	}
	if device.Deallocated != "zeros" {
		c.deallocated = append(c.deallocated, c.ones)
	}
	if !onDrive {
		c.blocks.initial = c.zeros
	}
	return c
}

// hash takes the i-th block of data.
func (c *Checker) hash(data []byte, i uint64) value {
	return value(maphash.Bytes(c.seed, data[int(i)*c.blockBytes:][:c.blockBytes]))&^orDeallocated | hashed
}

// Follow takes calls that were all pending together, after all earlier ones were over. If a read
// returned wrong data, it says what is wrong with the first such block, and which call read it.
func (c *Checker) Follow(calls []Call) (misread *Call, message string) {
	calls = slices.DeleteFunc(calls, func(call Call) bool { return call.Outcome == trace.NotStarted })
	if slices.ContainsFunc(calls, func(call Call) bool { return call.Step.Verb == scenario.Flush && call.Outcome == trace.OK }) {
		c.unflushed, c.ruledOut = history{}, history{}
	}
	for i := range calls {
		if call := &calls[i]; call.Step.Verb == scenario.Read {
			if wrong := c.read(call, changesAround(call, calls)); wrong != "" && misread == nil {
				misread, message = call, wrong
			}
		}
	}
	for i := range calls {
		if calls[i].changes() {
			c.change(&calls[i], changesAround(&calls[i], calls))
		}
	}
	return misread, message
}

func (call *Call) changes() bool {
	return call.Step.Verb != scenario.Read && call.Step.Verb != scenario.Flush
}

func (call *Call) covers(lba uint64) bool { return lba-call.Step.LBA < call.Step.Blocks }

// changesAround returns the changes that share a block with the call, in order. The call may be one.
func changesAround(call *Call, calls []Call) (changes []*Call) {
	for i := range calls {
		if other := &calls[i]; other.changes() && (other.covers(call.Step.LBA) || call.covers(other.Step.LBA)) {
			changes = append(changes, other)
		}
	}
	return changes
}

// effect is what some changes do to one block.
type effect struct {
	// values are those that they may write.
	values []value
	count  int
	// first is the earliest of them. replaces says that one has surely written the block, and discards that one may have deallocated it.
	first              *Call
	replaces, discards bool
}

func (c *Checker) effectOn(lba uint64, changes []*Call) effect {
	e := effect{values: c.values[:0]}
	for _, call := range changes {
		if !call.covers(lba) {
			continue
		}
		e.count, e.first = e.count+1, cmp.Or(e.first, call)
		i := lba - call.Step.LBA
		switch done := i < uint64(call.Done); {
		case call.Step.Verb == scenario.Discard:
			e.discards = true
		case !done && !(call.Lost && call.Step.Verb == scenario.Write && call.Step.Blocks <= c.atomicBlocks):
			e.values = append(e.values, anything)
		case call.Step.Verb == scenario.Write:
			e.values, e.replaces = append(e.values, c.hash(call.Data, i)), e.replaces || done
		default:
			e.values, e.replaces = append(e.values, c.zeros), e.replaces || done
		}
	}
	c.values = e.values
	return e
}

// possible returns what a block may hold after the effect, or with keepOld at any time during it.
func (c *Checker) possible(e effect, old []value, keepOld bool) []value {
	if keepOld || !e.replaces {
		e.values = append(e.values, old...)
	}
	if e.discards && !(e.values[0] == c.zeros && slices.Equal(c.deallocated, e.values[:1])) {
		e.values[0] |= orDeallocated
	}
	c.values = e.values
	return e.values
}

func (c *Checker) read(call *Call, changes []*Call) (message string) {
	for i := range min(uint64(call.Done), call.Step.Blocks) {
		lba, seen := call.Step.LBA+i, c.hash(call.Data, i)
		c.before = c.blocks.appendValues(c.before[:0], lba)
		e := c.effectOn(lba, changes)
		switch expected := c.possible(e, c.before, true); {
		case slices.ContainsFunc(expected, value.isAnything):
			c.Counts.Unjudged++
		case slices.ContainsFunc(expected, func(v value) bool { return c.allows(v, seen) }):
			c.Counts.Judged++
		default:
			c.Counts.Judged++
			if c.Counts.Wrong++; message == "" {
				message = fmt.Sprintf("a read returns what the last acknowledged change left: request %d saw %s at LBA %d, which should hold %s",
					call.Step.Request, c.describe([]value{seen}, "other data"), lba, c.describe(expected, "the data that it last had"))
			}
		}
		// The block holds what was seen from now on, right or wrong, so that one fault counts once.
		if e.count == 0 && (len(c.before) > 1 || c.before[0] != seen) {
			c.remember(&c.ruledOut, lba, c.before)
			c.blocks.set(lba, seen)
		}
	}
	return message
}

func (c *Checker) allows(expected, seen value) bool {
	return seen == expected&^orDeallocated || expected&orDeallocated != 0 && slices.Contains(c.deallocated, seen)
}

func (c *Checker) describe(values []value, otherwise string) string {
	switch v := values[0]; {
	case len(values) > 1:
		return fmt.Sprintf("one of the %d values that it may have", len(values))
	case v&orDeallocated != 0:
		return c.describe([]value{v &^ orDeallocated}, otherwise) + " or read as deallocated"
	case v == c.zeros:
		return "zeros"
	}
	return otherwise
}

// change applies all the changes to each block of the call's for which it is the first of them.
func (c *Checker) change(call *Call, changes []*Call) {
	for lba := range c.blocks.followed(call.Step.LBA, call.Step.Blocks, call.Step.Verb == scenario.Discard) {
		e := c.effectOn(lba, changes)
		if e.first != call {
			continue
		}
		c.before = c.blocks.appendValues(c.before[:0], lba)
		after := c.possible(e, c.before, false)
		if e.replaces && c.canLose {
			earlier := append(c.ruledOut.take(lba), c.before...)
			if e.count == 1 && call.Step.Durable && call.Outcome == trace.OK {
				c.unflushed.take(lba)
			} else if !slices.Equal(earlier, after) {
				c.remember(&c.unflushed, lba, earlier)
			}
		}
		c.blocks.set(lba, after...)
	}
}

func (c *Checker) remember(h *history, lba uint64, values []value) {
	if c.canLose {
		h.add(lba, values)
	}
}

// PowerCut lets every change that was not durable be undone.
func (c *Checker) PowerCut() {
	c.unflushed.restore(&c.blocks)
	c.ruledOut.restore(&c.blocks)
}

// Touched returns, in order, the first LBA of each aligned stretch of so many blocks in which
// some block has been changed, or has been read when its contents were not known.
func (c *Checker) Touched(stretchBlocks uint64) []uint64 {
	var starts []uint64
	for _, page := range slices.Sorted(maps.Keys(c.blocks.pages)) {
		starts = append(starts, page*pageBlocks/stretchBlocks*stretchBlocks)
	}
	return slices.Compact(starts)
}
