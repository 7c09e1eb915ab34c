package mediator

import (
	"math"

	"github.com/doorbell/doorbell/device/nvme"
)

// extent is the blocks from start up to end that a command or request uses.
// The zero extent, a flush's, conflicts with nothing.
type extent struct {
	start, end nvme.LBA
	onlyReads  bool
}

func newExtent(start nvme.LBA, blocks nvme.Blocks, onlyReads bool) extent {
	end := start + nvme.LBA(blocks)
	if end < start {
		end = math.MaxUint64
	}
	return extent{start, end, onlyReads}
}

// conflicts reports whether the order of the two would matter. NVMe promises none.
func (e extent) conflicts(other extent) bool {
	return e.overlaps(other) && !(e.onlyReads && other.onlyReads)
}

func (e extent) overlaps(other extent) bool { return max(e.start, other.start) < min(e.end, other.end) }
