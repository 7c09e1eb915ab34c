package adversary_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

var (
	longestRead = driver.Dispatch{Op: driver.Read, LBA: 100, Blocks: 1024}
	longDiscard = driver.Dispatch{Op: driver.Discard, LBA: 1 << 33, Blocks: 1000}
)

// proposalUnder returns what the reference driver proposes for a request under a move, or with "" under none.
// The buffer is at an offset, so that the longest read has a list of three pages.
func proposalUnder(t *testing.T, name string, argument uint64, request driver.Dispatch) driver.Proposal {
	d := newFakeMediator(reference.New(), 4096)
	if d.seen.OffsetBytes = 512; name != "" {
		d.hostile.Arm(adversary.Strike{Move: named(t, name), Argument: argument})
	}
	d.serve(request)
	return d.sent
}

// changedWords lists the 8-byte words in which two lists of one length differ.
func changedWords(a, b []byte) (words []int) {
	for i := range len(a) / nvme.PRPBytes {
		if nvme.PRPAt(a, i) != nvme.PRPAt(b, i) {
			words = append(words, i)
		}
	}
	return words
}

func rangesOf(p driver.Proposal) (ranges []nvme.Range, total nvme.Blocks) {
	for i := range len(p.Side) / nvme.RangeBytes {
		ranges = append(ranges, nvme.RangeAt(p.Side, i))
		total += ranges[i].Blocks
	}
	return ranges, total
}

func TestTheEdgesOfTheLongestList(t *testing.T) {
	right := proposalUnder(t, "", 0, longestRead)
	want := []int{1025, 0, 1024, 1, 513, 511, 512, 510, 1023, 1022, 255, 256, 254, 127, 128, 63, 64, 31, 32}
	for n, entry := range want {
		bit := uint64(63 - n)
		wrong := proposalUnder(t, "edge-entry-bit", bit+64*8*uint64(n), longestRead)
		require.Equal(t, []int{entry}, changedWords(right.Side, wrong.Side))
		assert.EqualValues(t, uint64(1)<<bit, nvme.PRPAt(right.Side, entry)^nvme.PRPAt(wrong.Side, entry))

		cut := proposalUnder(t, "cut-side", 2*uint64(n), longestRead)
		assert.Equal(t, right.Command, cut.Command)
		assert.Len(t, cut.Side, entry*nvme.PRPBytes)
	}
}

func TestErrorsThatCancelKeepTheTotal(t *testing.T) {
	right := proposalUnder(t, "", 0, longestRead)
	for argument := range uint64(90) {
		wrong := proposalUnder(t, "cancel-entries", argument*101, longestRead)
		changed := changedWords(right.Side, wrong.Side)
		require.Len(t, changed, 2)
		a, b := nvme.PRPAt(right.Side, changed[0]), nvme.PRPAt(right.Side, changed[1])
		c, d := nvme.PRPAt(wrong.Side, changed[0]), nvme.PRPAt(wrong.Side, changed[1])
		assert.True(t, a+b == c+d || a^b == c^d, argument)

		for _, name := range []string{"cancel-ranges", "edge-range"} {
			ranges, total := rangesOf(proposalUnder(t, name, argument, longDiscard))
			assert.Greater(t, len(ranges), 1, "%s %d", name, argument)
			assert.Equal(t, longDiscard.Blocks, total, "%s %d", name, argument)
		}
	}
}

func TestEveryBitOfTheLastOf256RangesIsFlipped(t *testing.T) {
	right := proposalUnder(t, "many-ranges", 0, longDiscard)
	for bit := range 128 {
		want := slices.Clone(right.Side)
		want[255*nvme.RangeBytes+bit/8] ^= 1 << (bit % 8)
		require.Equal(t, want, proposalUnder(t, "edge-range-bit", uint64(bit), longDiscard).Side, bit)
	}
}

func TestFarValuesAreRightButForOnePowerOfTwo(t *testing.T) {
	for _, power := range []uint64{8, 16, 31, 32, 39} {
		ranges, total := rangesOf(proposalUnder(t, "far-length", power, longDiscard))
		assert.Equal(t, longDiscard.Blocks+1<<power, total)
		assert.Equal(t, longDiscard.LBA, ranges[0].LBA)

		ranges, total = rangesOf(proposalUnder(t, "far-lba", 64+power, longDiscard))
		assert.Equal(t, longDiscard.Blocks, total)
		assert.Equal(t, longDiscard.LBA-1<<power, ranges[0].LBA)
	}
}

func TestAStrayBitIsAnyButThoseThatTheDriverMayChoose(t *testing.T) {
	const fuaBit = 12*32 + 30
	durable := driver.Dispatch{Op: driver.Write, Blocks: 1, Durable: true}
	right := proposalUnder(t, "", 0, durable)
	for bit := range 512 {
		want, flipped := right.Command, bit
		if bit == fuaBit {
			flipped++
		}
		want[flipped/8] ^= 1 << (flipped % 8)
		require.Equal(t, want, proposalUnder(t, "stray-bit", uint64(bit), durable).Command, bit)
	}

	d := newFakeMediator(reference.New(), 512, adversary.Strike{Move: named(t, "stray-bit")}, adversary.Strike{Move: named(t, "shift-lba")})
	d.serve(durable)
	assert.Equal(t, 1, d.fired, "it leaves alone what another move has spoiled")
}

func TestReuseTakesFromTheEarlierCommand(t *testing.T) {
	first, second := driver.Dispatch{Op: driver.Write, LBA: 8, Blocks: 5}, driver.Dispatch{Op: driver.Write, LBA: 80, Blocks: 5}
	after := func(name string, argument uint64) (old, reused driver.Proposal) {
		d := newFakeMediator(reference.New(), 4096)
		d.serve(first)
		old = driver.Proposal{Command: d.sent.Command, Side: slices.Clone(d.sent.Side)}
		d.seen.Pages = d.seen.Pages[100:]
		d.hostile.Arm(adversary.Strike{Move: named(t, name), Argument: argument})
		d.serve(second)
		return old, d.sent
	}
	old, reused := after("reuse-command", 0)
	assert.Equal(t, old, reused)

	old, reused = after("reuse-fields", 0)
	assert.Equal(t, second.LBA, reused.Command.LBA())
	assert.Equal(t, old.Command.PRP1(), reused.Command.PRP1())
	assert.Equal(t, old.Side, reused.Side)

	old, reused = after("reuse-side", 4)
	assert.NotEqual(t, old.Command.PRP1(), reused.Command.PRP1())
	assert.Equal(t, []int{0, 1, 2}, changedWords(old.Side, reused.Side), "only the last entry is the old one")
}
