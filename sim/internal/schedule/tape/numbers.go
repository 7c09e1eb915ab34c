package tape

import (
	"cmp"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
)

// A number is a landmark byte, and then its digits in base 256, the lowest first. These are the sizes of the two kinds.
const (
	blockNumberBytes = 1 + 6
	wordNumberBytes  = 1 + 8
)

// At the plain landmark the digits are the number. Any landmark outside these ranges leaves it unnamed.
const (
	// landmarkAt+k is 2^k and landmarkBelow+k is 2^k-1, for k from 1. The lowest digit moves both by up to 7 either way.
	landmarkAt    = 0
	landmarkBelow = 64
	// From landmarkShort on, only the lowest few digits count, so that noise names numbers of every size.
	landmarkShort = 160
)

// readNumber returns 0 for a number that the tape leaves unnamed. Go's fuzzer does not see what
// a program compares, so every power of two is one byte away, and its neighbours one more.
func readNumber(field []decision) (n uint64) {
	landmark, digits := int(field[0]), field[1:]
	bits, nudge := 8*len(digits), uint64(int8(digits[0])%8)
	switch {
	case landmark == 0:
		n = valueOf(digits)
	case landmark >= landmarkShort:
		n = valueOf(digits[:1+landmark%len(digits)])
	case landmark <= landmarkAt+bits:
		n = 1<<(landmark-landmarkAt) + nudge
	case landmarkBelow < landmark && landmark <= landmarkBelow+bits:
		n = 1<<(landmark-landmarkBelow) - 1 + nudge
	}
	if bits < 64 && n > scenario.MaxBlocks {
		return 0
	}
	return n
}

func valueOf(digits []decision) (n uint64) {
	for i, digit := range digits {
		n |= uint64(digit) << (8 * i)
	}
	return n
}

// numbers are those that a header names. Zero stands for none.
type numbers struct {
	capacity, lba uint64
	// flip has the bits in which the LBAs of some requests differ from the others'.
	flip uint64
	// length is for the request at lengthIndex, if no more than lengthCommands commands serve it.
	length, lengthCommands uint64
	lengthIndex            int
	// firstID is the first request's, and the others count up from it.
	firstID uint64
	clock   time.Duration
}

// A request of many commands costs as much as hundreds of runs, so it takes one more byte to be just right.
const usualCommands, mostCommands = 16, 4096

// latestClock is past 2^62 ns, and leaves a run's waits room under a scenario's limit.
const latestClock = 150 * 365 * 24 * time.Hour

func readNumbers(h *[headerBytes]decision) numbers {
	n := numbers{
		capacity:       readNumber(h[headCapacity:][:blockNumberBytes]),
		lba:            readNumber(h[headLBA:][:blockNumberBytes]),
		flip:           readNumber(h[headFlip:][:blockNumberBytes]),
		length:         readNumber(h[headLength:][:blockNumberBytes]),
		lengthCommands: max(seldom[uint64](h[headLengthLimit], mostCommands), usualCommands),
		lengthIndex:    int(h[headLengthTarget]) % MinRequests,
		firstID:        readNumber(h[headID:][:wordNumberBytes]),
	}
	// The clock starts a little early, so that it passes the number while requests are pending.
	unit := among(h[headClockScale], time.Nanosecond, time.Microsecond, time.Millisecond, time.Second)
	early := among(h[headClockScale]/4, 20*time.Microsecond, 0, 100*time.Microsecond, time.Second/2, 4*time.Second)
	if count := readNumber(h[headClock:][:wordNumberBytes]); count <= uint64(latestClock/unit) {
		n.clock = max(time.Duration(count)*unit-early, 0)
	}
	return n
}

// blocks returns the named capacity or else the usual one, and grows that if a named LBA or length lies beyond it.
func (n *numbers) blocks(usual uint64) uint64 {
	capacity := cmp.Or(n.capacity, usual)
	if reach := max(n.lba, n.lba^n.flip) + max(n.length, 1); reach > capacity {
		return min(2*reach+zoneBlocks, scenario.MaxBlocks)
	}
	return capacity
}

// lengthOf returns the length that the header or the record names for a request, if a run can afford it, or else 0.
func (n *numbers) lengthOf(r *[recordBytes]decision, index int, verb scenario.Verb, device *scenario.Device) uint64 {
	most := n.lengthCommands * device.Limit(verb)
	if verb == scenario.Read || verb == scenario.Write {
		most = min(most, uint64(scenario.MaxBufferBytes/device.BlockBytes))
	}
	switch {
	case index == n.lengthIndex && n.length != 0 && n.length <= most:
		return n.length
	case r[recLength]%32 == 3 && uint64(r[recExactLength]) <= most:
		return uint64(r[recExactLength])
	}
	return 0
}

// readID returns a request's id, or 0 if that is its number. A few decisions borrow the id of one of
// the four requests before it: whole, or but for one bit that a narrowed integer would lose.
func (n *numbers) readID(d decision, index int) (id uint64, reuses scenario.RequestID) {
	flips := [...]uint64{0, 1 << 32, 1 << 16, 1 << 63, 1 << 8, 1 << 31}
	if lender := index - 1 - int(d-1)%4; d != 0 && int(d) <= 4*len(flips) && lender >= 0 {
		flip := flips[(d-1)/4]
		if flip == 0 {
			reuses = scenario.RequestID(lender + 1)
		}
		return (max(n.firstID, 1) + uint64(lender)) ^ flip, reuses
	}
	if n.firstID == 0 {
		return 0, 0
	}
	return n.firstID + uint64(index), 0
}

// readMapping has some buffers begin at a power of two or a few pages short of it, and some of those break there.
func readMapping(d decision) (address uint64, split int) {
	if d%4 != 1 {
		return 0, 0
	}
	pages := among(d/4, 1, 0, 2, 3)
	address = 1<<among(d/32, 32, 21, 30, 31, 33, 40, 48, 63) - uint64(pages)*nvme.PageBytes
	return address, among(d/16, 0, pages)
}
