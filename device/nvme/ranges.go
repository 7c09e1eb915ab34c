package nvme

import "encoding/binary"

const (
	// RangeBytes is the size of one Dataset Management range.
	RangeBytes = 16
	// MaxRanges is the most ranges that one command carries.
	MaxRanges = 256
	// MaxRangeBlocks is the most that a range's 32-bit length can say.
	MaxRangeBlocks Blocks = 1<<32 - 1
)

// Range is one entry of a Dataset Management command's list.
type Range struct {
	Attributes uint32
	Blocks     Blocks
	LBA        LBA
}

// AppendRange appends the wire form of r to list.
func AppendRange(list []byte, r Range) []byte {
	list = binary.LittleEndian.AppendUint32(list, r.Attributes)
	list = binary.LittleEndian.AppendUint32(list, uint32(r.Blocks))
	return binary.LittleEndian.AppendUint64(list, uint64(r.LBA))
}

// RangeAt decodes entry i of list.
func RangeAt(list []byte, i int) Range {
	entry := list[i*RangeBytes:][:RangeBytes]
	return Range{
		Attributes: binary.LittleEndian.Uint32(entry),
		Blocks:     Blocks(binary.LittleEndian.Uint32(entry[4:])),
		LBA:        LBA(binary.LittleEndian.Uint64(entry[8:])),
	}
}
