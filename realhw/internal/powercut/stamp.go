package powercut

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// writeNumber orders the writes of one cycle. It is the bottom half of the request's id.
type writeNumber uint32

// initialFill is the number of the data that a region holds before its cycle's first write.
const initialFill writeNumber = 0

func (n writeNumber) String() string {
	if n == initialFill {
		return "the initial fill"
	}
	return fmt.Sprint("write ", uint32(n))
}

// stamp names the write that a block's data came from, and the block that it was meant for.
// A block begins and ends with it, and between them is noise that follows from it.
type stamp struct {
	execution uint64
	number    writeNumber
	lba       nvme.LBA
}

const (
	stampFormat = "doorbell-data 2\n"
	stampBytes  = len(stampFormat) + 16
)

// fill writes the blocks from s.lba on.
func (s stamp) fill(data []byte, blockBytes int) {
	le := binary.LittleEndian
	for block := range slices.Chunk(data, blockBytes) {
		id := s.execution | uint64(s.number)
		le.AppendUint64(le.AppendUint64(append(block[:0], stampFormat...), id), uint64(s.lba))
		ofWrite := choice.Seed(id)
		noise := choice.Seed(ofWrite.Uint64() ^ uint64(s.lba))
		for i := stampBytes; i < blockBytes-stampBytes; i += 8 {
			le.PutUint64(block[i:], noise.Uint64())
		}
		copy(block[blockBytes-stampBytes:], block[:stampBytes])
		s.lba++
	}
}

func parseStamp(data []byte) (stamp, bool) {
	fields, found := bytes.CutPrefix(data, []byte(stampFormat))
	id := binary.LittleEndian.Uint64(fields)
	return stamp{executionOf(id), writeNumber(id), nvme.LBA(binary.LittleEndian.Uint64(fields[8:]))}, found
}

// executionOf returns a request id without its bottom half.
func executionOf(id uint64) uint64 { return id >> 32 << 32 }

// condition is how much sense a block's data makes.
type condition uint8

const (
	// unknownData has no stamp at either end.
	unknownData condition = iota
	zeroed
	// partial data has a stamp, but is not all that write's.
	partial
	whole
	unreadable
)

// content is what a block was found to hold. It has a stamp if it is partial or whole.
type content struct {
	condition
	stamp
}

// identify says what a block holds. It overwrites scratch, which is as long as a block.
func identify(block, scratch []byte) content {
	if first, found := parseStamp(block); found {
		if first.fill(scratch, len(block)); bytes.Equal(block, scratch) {
			return content{whole, first}
		}
		return content{partial, first}
	}
	if last, found := parseStamp(block[len(block)-stampBytes:]); found {
		return content{partial, last}
	}
	if clear(scratch); bytes.Equal(block, scratch) {
		return content{condition: zeroed}
	}
	return content{condition: unknownData}
}

// isOf reports whether the block is whole, in its place, and of that cycle.
func (c content) isOf(execution uint64, lba nvme.LBA) bool {
	return c.condition == whole && c.execution == execution && c.lba == lba
}

// describe says what the block at an LBA holds, to a reader who thinks of the cycle with that execution.
func (c content) describe(execution uint64, lba nvme.LBA) string {
	source := c.number.String()
	if c.execution != execution {
		source += " of another cycle"
	}
	switch {
	case c.condition == unreadable:
		return "gives a media error"
	case c.condition == zeroed:
		return "holds zeros"
	case c.condition == unknownData:
		return "holds data of no known write"
	case c.condition == partial:
		return "holds only a part of " + source
	case c.lba != lba:
		return fmt.Sprintf("holds the data that %s had for LBA %d", source, c.lba)
	}
	return "holds " + source
}
