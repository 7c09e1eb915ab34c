package tape

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/scenario"
)

// Naming returns a tape whose first request, a write, has these numbers, but for those that are zero.
func Naming(lba, length, capacity, id uint64) []byte {
	tape := Plain(MinRequests)
	tape[headLengthLimit]++
	for at, n := range map[int]uint64{headLBA: lba, headLength: length, headCapacity: capacity, headID: id} {
		for ; n != 0; n >>= 8 {
			at++
			tape[at] += byte(n)
		}
	}
	return tape
}

func TestATapeCanNameAnyNumber(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	upTo := func(most uint64) uint64 { return 1 + random.Uint64N(max(most>>random.IntN(48), 1)) }
	for range 2000 {
		capacity, id := upTo(scenario.MaxBlocks-1), upTo(math.MaxUint64)
		length := upTo(min(capacity, scenario.MaxBufferBytes/512))
		lba := random.Uint64N(capacity - length + 1)
		tape := Naming(lba, length, capacity, id)
		tape[headZone]++ // to LBA 0, for when that is the number
		p := planOf(tape)
		first := p.requests[0].submit
		require.Equal(t, [...]uint64{lba, length, capacity, id}, [...]uint64{first.LBA, first.Blocks, p.setting.Device.Blocks, first.ID})
	}
}

func TestTheCapacityGrowsToHoldWhatIsNamed(t *testing.T) {
	const lba = scenario.MaxBlocks - 100
	assert.EqualValues(t, lba, planOf(Naming(lba, 0, 0, 0)).requests[0].submit.LBA)

	discard := Naming(0, 1<<45+3, 0, 0)
	discard[headLengthTarget] += 3
	assert.EqualValues(t, 1<<45+3, planOf(discard).requests[3].submit.Blocks)
}

func TestEveryBoundaryIsOneByteAwayAndItsNeighboursOneMore(t *testing.T) {
	for name, field := range map[string]struct {
		at, bits int
		read     func(plan) uint64
	}{
		"LBA":      {headLBA, 47, func(p plan) uint64 { return p.requests[0].submit.LBA }},
		"capacity": {headCapacity, 47, func(p plan) uint64 { return p.setting.Device.Blocks }},
		"length":   {headLength, 8, func(p plan) uint64 { return p.requests[0].submit.Blocks }},
		"id":       {headID, 63, func(p plan) uint64 { return p.requests[0].submit.ID }},
	} {
		for nudge := -2; nudge <= 2; nudge++ {
			reached := map[uint64]bool{}
			for landmark := range 256 {
				tape := Plain(MinRequests)
				tape[field.at] = byte(landmark)
				tape[field.at+1] += byte(nudge)
				reached[field.read(planOf(tape))] = true
			}
			for k := 3; k <= field.bits; k++ {
				want := uint64(1)<<k + uint64(nudge)
				assert.True(t, reached[want] && reached[want-1], "%s %#x", name, want)
			}
		}
	}
}

func TestARequestOfManyCommandsNeedsItsOwnByte(t *testing.T) {
	tape := Naming(0, 1<<16, 0, 0)
	assert.EqualValues(t, 1<<16, planOf(tape).requests[0].submit.Blocks)
	tape[headLengthLimit]++
	assert.Equal(t, planOf(nil).requests, planOf(tape).requests)
}

func TestARecordCanNameAShortLengthOfItsOwn(t *testing.T) {
	tape := Plain(MinRequests)
	tape[headerBytes+recordBytes+recLength] += 3
	for length := 1; length < 256; length++ {
		tape[headerBytes+recordBytes+recExactLength]++
		assert.EqualValues(t, length, planOf(tape).requests[1].submit.Blocks)
	}
}

func TestRequestsCanDifferInOneBitOfTheirLBAOrID(t *testing.T) {
	const second = headerBytes + recordBytes
	tape := Plain(MinRequests)
	tape[headFlip] += 40
	tape[second+recAddress] += 3 * zoneBlocks
	tape[second+recID] += 5
	requests := planOf(tape).requests
	assert.EqualValues(t, 1<<40, requests[0].submit.LBA^requests[1].submit.LBA)
	assert.EqualValues(t, 1<<32|1, requests[1].submit.ID)
}

func TestTheClockStartsJustShortOfItsNumber(t *testing.T) {
	tape := Plain(MinRequests)
	tape[headClock] += 32
	for _, unit := range []time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second} {
		assert.Equal(t, unit<<32-20*time.Microsecond, planOf(tape).setting.Mediator.Clock)
		tape[headClockScale]++
	}
}
