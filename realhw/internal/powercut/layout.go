package powercut

import (
	"encoding/binary"
	"iter"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

const (
	// regions is how many cycles in a row have blocks of their own. The bound keeps each cycle's work the same.
	regions = 4
	// regionCells is more than the requests that can be pending, so that there is always a cell to write to.
	regionCells     = 3 * Depth
	maxRegionBlocks = 1 << 14
	// maxExcessBlocks is by how much a long write exceeds the atomic size.
	maxExcessBlocks = 8
)

// layout divides the test area. It is a part of the record's format, and follows from the geometry and the window alone:
//
//	region 0 | region 1 | region 2 | region 3 | fresh blocks | history | health note
//
// A region is cells, each followed by one settled block. A cycle fills and flushes one region, and then
// overwrites its cells, always a whole cell with one command. The fresh blocks get each one write at most.
type layout struct {
	// atomic is the longest write that the drive must not tear, and longest the longest that is one command.
	atomic, longest nvme.Blocks
	// cells are those of region 0.
	cells          [regionCells]fence.Window
	regionBlocks   nvme.Blocks
	fresh, history fence.Window
}

func newLayout(g adapter.Geometry, area fence.Window) *layout {
	l := &layout{atomic: min(g.AtomicBlocks, g.MaxTransfer), longest: g.MaxTransfer}
	l.history.Blocks = nvme.Blocks((binary.Size(history{}) + g.BlockBytes - 1) / g.BlockBytes)
	l.history.First = area.End() - 1 - nvme.LBA(l.history.Blocks)

	// spare is what is left if all the cells yet to be placed have one block.
	spare := min(nvme.Blocks(l.history.First-area.First)/(regions+1), maxRegionBlocks) - 2*regionCells
	for i := range nvme.Blocks(regionCells) {
		sizes := [...]nvme.Blocks{l.atomic, l.longWrite(i / 4), 1 + i/4%l.atomic, 1}
		// Where room is short, the first cells still have the two sizes at the edge of the promise.
		share := spare
		if i >= 2 {
			share = min(spare, 2*spare/(regionCells-i))
		}
		blocks := min(sizes[i%4], 1+share)
		l.cells[i] = fence.Window{First: area.First + nvme.LBA(l.regionBlocks), Blocks: blocks}
		spare, l.regionBlocks = spare-(blocks-1), l.regionBlocks+blocks+1
	}
	l.fresh.First = area.First + nvme.LBA(regions*l.regionBlocks)
	l.fresh.Blocks = nvme.Blocks(l.history.First - l.fresh.First)
	return l
}

// longWrite returns the nth size beyond the atomic one, if one command can be that long.
func (l *layout) longWrite(n nvme.Blocks) nvme.Blocks {
	return min(l.atomic+1+n%maxExcessBlocks, l.longest)
}

func (l *layout) region(region int) fence.Window {
	return fence.Window{First: l.cell(region, 0).First, Blocks: l.regionBlocks}
}

func (l *layout) cell(region, index int) fence.Window {
	return fence.Window{First: l.cells[index].First + nvme.LBA(region)*nvme.LBA(l.regionBlocks), Blocks: l.cells[index].Blocks}
}

// settledBlock follows the cell with that index.
func (l *layout) settledBlock(region, index int) fence.Window {
	return fence.Window{First: l.cell(region, index).End(), Blocks: 1}
}

// dependable yields the parts of a region that are whole after any cut, each with an index below 2*regionCells.
// That leaves out the cells beyond the atomic size.
func (l *layout) dependable(region int) iter.Seq2[int, fence.Window] {
	return func(yield func(int, fence.Window) bool) {
		for i := range regionCells {
			if cell := l.cell(region, i); cell.Blocks <= l.atomic && !yield(2*i, cell) || !yield(2*i+1, l.settledBlock(region, i)) {
				return
			}
		}
	}
}
