package powercut

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

const (
	// The cut is asked for after so many requests, when each cell has been overwritten twice on average.
	minRequests, maxRequests = 500, 700
	// When FUA is being tested, the last unflushedRequests before the cut include no flush.
	unflushedRequests = 96
)

// generator draws the requests of a write phase.
type generator struct {
	source     choice.Source
	layout     *layout
	header     header
	blockBytes int
	// testsFUA leaves out the flushes near the cut, which would hide that the drive ignores FUA.
	testsFUA bool
	cutAfter uint64

	drawn uint64
	// busy marks the cells that have a pending request. A cell's writes never overlap, so their numbers order them.
	busy   [regionCells]bool
	cellOf map[driver.RequestID]int
	// fresh is the blocks that have had no write yet.
	fresh fence.Window
}

func newGenerator(seed uint64, l *layout, h header, blockBytes int) *generator {
	g := &generator{
		source: choice.Seed(seed), layout: l, header: h, blockBytes: blockBytes, testsFUA: seed%2 == 1,
		cellOf: map[driver.RequestID]int{}, fresh: l.fresh,
	}
	g.cutAfter = uint64(g.source.Between(minRequests, maxRequests))
	return g
}

// next returns a request. The first is a flush whose id is the record's header.
func (g *generator) next() mediator.Request {
	number := writeNumber(g.drawn)
	if g.drawn++; g.drawn == 1 {
		return mediator.Request{ID: driver.RequestID(g.header.requestID()), Op: driver.Flush}
	}
	id := driver.RequestID(g.header.execution | uint64(number))
	if noFlush := g.testsFUA && g.drawn+unflushedRequests > g.cutAfter; !noFlush && g.source.OneIn(12) {
		return mediator.Request{ID: id, Op: driver.Flush}
	}
	blocks, isFresh := g.takeFreshBlocks()
	if !isFresh {
		blocks = g.takeCell(id)
	}
	dataBytes := int(blocks.Blocks) * g.blockBytes
	buffer := device.NewPages(nvme.PagesTouched(0, dataBytes))
	stamp{g.header.execution, number, blocks.First}.fill(buffer[:dataBytes], g.blockBytes)
	return mediator.Request{
		ID: id, Op: driver.Write, LBA: blocks.First, Blocks: blocks.Blocks,
		Durable: g.testsFUA && g.source.OneIn(3), Buffer: mediator.Buffer{Segments: [][]byte{buffer}},
	}
}

// takeFreshBlocks chooses them for one write in four, while they last. Those writes are beyond the atomic size,
// and unlike such writes to cells they can be verified even if the record has lost its tail.
func (g *generator) takeFreshBlocks() (fence.Window, bool) {
	taken := fence.Window{First: g.fresh.First, Blocks: g.layout.longWrite(nvme.Blocks(g.source.Below(maxExcessBlocks)))}
	if !g.source.OneIn(4) || taken.Blocks <= g.layout.atomic || taken.Blocks > g.fresh.Blocks {
		return fence.Window{}, false
	}
	g.fresh = fence.Window{First: taken.End(), Blocks: g.fresh.Blocks - taken.Blocks}
	return taken, true
}

func (g *generator) takeCell(id driver.RequestID) fence.Window {
	index := int(g.source.Below(regionCells))
	for g.busy[index] {
		index = (index + 1) % regionCells
	}
	g.busy[index], g.cellOf[id] = true, index
	return g.layout.cell(g.header.region, index)
}

// ended frees the cell of a request.
func (g *generator) ended(id driver.RequestID) {
	if index, found := g.cellOf[id]; found {
		g.busy[index] = false
		delete(g.cellOf, id)
	}
}
