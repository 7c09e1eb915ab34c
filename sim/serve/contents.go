package serve

import (
	"bytes"
	"fmt"
	"hash/maphash"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// expectation is what a block should hold: 62 bits of its hash, and two flags.
type expectation uint64

const (
	// anything is a block that no read has shown since a failed change, or ever on a used drive.
	anything expectation = 0
	// hashed is in every other value.
	hashed expectation = 1 << 0
	// orDeallocated allows what a discarded block reads as, too.
	orDeallocated expectation = 1 << 1
)

const pageBlocks = 1024

// contents holds that a read returns what the last acknowledged change left. It looks
// only at what a client could see, and needs that no change overlap another request.
type contents struct {
	blocks     uint64
	blockBytes int
	// A page is made when one of its blocks first differs from initial.
	pages   []*[pageBlocks]expectation
	initial expectation

	// seed is random, so that no driver can aim at a collision.
	seed                              maphash.Seed
	zeros, ones                       expectation
	deallocatedZeros, deallocatedOnes bool

	counts BlocksRead
}

func newContents(blocks uint64, device *scenario.Device, blank bool) *contents {
	c := &contents{
		blocks: blocks, blockBytes: device.BlockBytes, seed: maphash.MakeSeed(),
		pages:            make([]*[pageBlocks]expectation, (blocks+pageBlocks-1)/pageBlocks),
		deallocatedZeros: device.Deallocated != "ones", deallocatedOnes: device.Deallocated != "zeros",
	}
	c.zeros, c.ones = c.hash(make([]byte, c.blockBytes), 0), c.hash(bytes.Repeat([]byte{0xff}, c.blockBytes), 0)
	if blank {
		c.initial = c.zeros
	}
	return c
}

// hash takes the i-th block of data.
func (c *contents) hash(data []byte, i uint64) expectation {
	return expectation(maphash.Bytes(c.seed, data[int(i)*c.blockBytes:][:c.blockBytes]))&^orDeallocated | hashed
}

func (c *contents) get(block uint64) expectation {
	if page := c.pages[block/pageBlocks]; page != nil {
		return page[block%pageBlocks]
	}
	return c.initial
}

func (c *contents) set(block uint64, e expectation) {
	page := &c.pages[block/pageBlocks]
	if *page == nil {
		if e == c.initial {
			return
		}
		*page = new([pageBlocks]expectation)
		for i := range *page {
			(*page)[i] = c.initial
		}
	}
	(*page)[block%pageBlocks] = e
}

// follow takes a call that has ended, whose blocks start at first in the export.
// It says what is wrong with the first block that was misread, if any was.
func (c *contents) follow(call *sim.Call, first uint64) (message string) {
	if call.Outcome == trace.NotStarted {
		return ""
	}
	for i := range call.Step.Blocks {
		block, done := first+i, i < uint64(call.Done)
		switch verb := call.Step.Verb; {
		case verb == scenario.Discard:
			c.discard(block)
		case verb == scenario.Read && done:
			expected, seen := c.get(block), c.hash(call.Data, i)
			if !c.read(block, expected, seen) && message == "" {
				message = fmt.Sprintf("a read returns what the last acknowledged change left: %s saw %s at LBA %d, which should hold %s",
					readerOf(&call.Step), c.describe(seen, "other data"), call.Step.LBA+i, c.describe(expected, "the data that it last had"))
			}
		case verb == scenario.Read:
		case !done:
			c.set(block, anything)
		case verb == scenario.Write:
			c.set(block, c.hash(call.Data, i))
		default:
			c.set(block, c.zeros)
		}
	}
	return message
}

func readerOf(read *scenario.Step) string {
	if read.Driver == readBackDriver {
		return "the read-back"
	}
	return fmt.Sprint("request ", read.Request)
}

func (c *contents) discard(block uint64) {
	if e := c.get(block); e != anything && (e != c.zeros || c.deallocatedOnes) {
		c.set(block, e|orDeallocated)
	}
}

// read takes the block to hold what was seen from then on, right or wrong, so that one fault counts once.
func (c *contents) read(block uint64, expected, seen expectation) (right bool) {
	c.set(block, seen)
	if expected == anything {
		c.counts.Unjudged++
		return true
	}
	c.counts.Judged++
	deallocated := seen == c.zeros && c.deallocatedZeros || seen == c.ones && c.deallocatedOnes
	if right = seen == expected&^orDeallocated || deallocated && expected&orDeallocated != 0; !right {
		c.counts.Wrong++
	}
	return right
}

func (c *contents) describe(e expectation, otherwise string) string {
	switch {
	case e&orDeallocated != 0:
		return c.describe(e&^orDeallocated, otherwise) + " or read as deallocated"
	case e == c.zeros:
		return "zeros"
	}
	return otherwise
}

// touched yields the blocks of each page that has been made.
func (c *contents) touched(yield func(first, blocks uint64) bool) {
	for i, page := range c.pages {
		if first := uint64(i) * pageBlocks; page != nil && !yield(first, min(c.blocks-first, pageBlocks)) {
			return
		}
	}
}
