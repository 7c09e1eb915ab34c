package signature

import (
	"encoding/binary"
	"slices"
)

const (
	sectorBytes = 512
	kib         = 1 << 10
	mib         = 1 << 20
)

var le, be = binary.LittleEndian, binary.BigEndian

// rule is one way to recognise a format: any of the magics at any of the offsets.
type rule struct {
	name string
	// A magic must end in the 512-byte sector in which it starts.
	magics []string
	// Offsets outside the drive are skipped.
	offsets []int64
	// confirm, if set, must accept the sector that holds the magic. A magic
	// of two bytes needs it, or one drive of random data in 65,536 would match.
	confirm func(sector []byte) bool
}

func oneOf(magics ...string) []string { return magics }

// bothOrders adds each magic's reverse, for formats that keep the byte order of the machine that wrote them.
func bothOrders(magics ...string) []string {
	all := slices.Clone(magics)
	for _, magic := range magics {
		reversed := []byte(magic)
		slices.Reverse(reversed)
		all = append(all, string(reversed))
	}
	return all
}

func at(offsets ...int64) []int64 { return offsets }

// within returns the offset of a field in each of the structures that begin at starts.
func within(starts []int64, field int64) (offsets []int64) {
	for _, start := range starts {
		offsets = append(offsets, start+field)
	}
	return offsets
}

// every returns the offsets from first up to, but not including, end.
func every(step, first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset += step {
		offsets = append(offsets, offset)
	}
	return offsets
}

// doubling returns first, twice that, and so on, up to and including last.
func doubling(first, last int64) (offsets []int64) {
	for offset := first; offset <= last; offset *= 2 {
		offsets = append(offsets, offset)
	}
	return offsets
}

// sectorsFromEnd counts 512-byte sectors back from the end of a drive: 1 is the last.
func sectorsFromEnd(size int64, counts ...int64) (offsets []int64) {
	for _, count := range counts {
		offsets = append(offsets, roundDown(size, sectorBytes)-count*sectorBytes)
	}
	return offsets
}

// blocksFromEnd counts logical blocks likewise. It tries every block size,
// since an image may have been copied from a drive that had another.
func blocksFromEnd(size int64, counts ...int64) (offsets []int64) {
	for _, blockBytes := range doubling(sectorBytes, pageBytes) {
		for _, count := range counts {
			offsets = append(offsets, roundDown(size, blockBytes)-count*blockBytes)
		}
	}
	return offsets
}

func roundDown(n, powerOfTwo int64) int64 { return n &^ (powerOfTwo - 1) }

// isBlockSize reports whether n is a power of two, and at least a sector.
func isBlockSize(n uint32) bool { return n >= sectorBytes && n&(n-1) == 0 }
