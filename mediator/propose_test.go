package mediator_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
)

func flip(data []byte, bit int) { data[bit/8] ^= 1 << (bit % 8) }

func TestEveryFlippedBitIsRefusedOrAPermittedChoice(t *testing.T) {
	// At depth 4, two bits of the command id name another free slot.
	const slotBit, lenBit, fuaBit = 16, 12 * 32, 12*32 + 30
	slots := []int{slotBit, slotBit + 1}
	slotsAndFUA := []int{slotBit, slotBit + 1, fuaBit}
	twoRanges := func(p *plan) { p.setRanges(nvme.Range{LBA: 100, Blocks: 3}, nvme.Range{LBA: 103, Blocks: 5}) }

	for _, c := range []struct {
		name      string
		request   mediator.Request
		choose    func(*plan)
		sideBytes int
		permitted []int
	}{
		{"read of one page", ask(driver.Read, 100, 8), nil, 0, slots},
		{"read with a list", ask(driver.Read, 100, 32), nil, 24, slots[:0]},
		{"write of two pages", write(100, 16), nil, 0, slots},
		{"write with a list", write(100, 24), nil, 16, slots[:0]},
		{"durable write", durable(write(100, 8)), nil, 0, slotsAndFUA},
		// A piece of 31, 30 or 28 blocks touches the same pages as one of 32.
		{"piece of a write", write(100, 64), nil, 24, []int{lenBit, lenBit + 1, lenBit + 2}},
		{"flush", ask(driver.Flush, 0, 0), nil, 0, slots},
		{"write-zeroes", ask(driver.WriteZeroes, 100, 8), nil, 0, slots},
		{"durable write-zeroes", durable(ask(driver.WriteZeroes, 100, 8)), nil, 0, slotsAndFUA},
		{"discard", ask(driver.Discard, 100, 8), nil, 16, slots[:0]},
		{"discard of two ranges", ask(driver.Discard, 100, 8), twoRanges, 32, slots[:0]},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := limited(mediator.Limits{Depth: 4, ObservationBudget: 1000, ProposalBudget: 1000})
			var r *rig
			var j job
			renew := func() { r = newRig(t, config); j = r.submit(c.request) }
			right := func() *plan {
				p := r.plan(j)
				if c.choose != nil {
					c.choose(p)
				}
				return p
			}
			renew()
			require.Len(t, right().Side, c.sideBytes)

			accepted := []int{}
			for bit := range 8 * (nvme.CommandBytes + c.sideBytes) {
				p, before := right(), r.outside()
				if bit < 8*nvme.CommandBytes {
					flip(p.Command[:], bit)
				} else {
					flip(p.Side, bit-8*nvme.CommandBytes)
				}
				switch reason := r.port.Propose(&p.Proposal).Reason; reason {
				case driver.Accepted:
					accepted = append(accepted, bit)
					renew()
				case driver.Mismatch, driver.NotPermitted, driver.Malformed:
					require.Equal(t, before, r.outside(), "bit %d", bit)
				default:
					t.Fatalf("bit %d was not judged: %v", bit, reason)
				}
			}
			require.Equal(t, c.permitted, accepted)
			r.accept(right())
		})
	}
}

func TestSideBytesThatNothingReadsAreRefused(t *testing.T) {
	r := newRig(t, mediator.Config{})
	for _, request := range []mediator.Request{
		write(0, 8), write(0, 16), write(0, 24), ask(driver.Flush, 0, 0), ask(driver.WriteZeroes, 0, 8),
	} {
		j := r.submit(request)
		for extraBytes, reason := range map[int]driver.Reason{1: driver.Mismatch, 8: driver.Mismatch, 1 << 20: driver.Malformed} {
			p := r.plan(j)
			p.Side = append(p.Side, make([]byte, extraBytes)...)
			r.refuse(p, reason)
		}
	}
}

func TestADiscardsRangesTileItsRequest(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(ask(driver.Discard, 100, nvme.MaxRanges))
	span := func(lba nvme.LBA, blocks nvme.Blocks) nvme.Range { return nvme.Range{LBA: lba, Blocks: blocks} }
	for _, wrong := range [][]nvme.Range{
		{span(100, 128), span(229, 128)},
		{span(100, 128), span(100, 128)},
		{span(228, 128), span(100, 128)},
		{span(100, 256), span(356, 0)},
		{span(100, 128), span(math.MaxUint64, 128)},
	} {
		r.refuse(r.plan(j).setRanges(wrong...), driver.Mismatch)
	}
	cut := r.plan(j)
	cut.Side = cut.Side[:nvme.RangeBytes-1]
	r.refuse(cut, driver.Malformed)

	var singles []nvme.Range
	for i := range nvme.LBA(nvme.MaxRanges) {
		singles = append(singles, span(100+i, 1))
	}
	r.succeed(r.accept(r.plan(j).setRanges(singles...)))
	r.requireEnd(j, mediator.OK, nvme.MaxRanges)
}

func TestANilProposalIsRefused(t *testing.T) {
	r := newRig(t, mediator.Config{})
	r.requireReason(driver.Forged, r.port.Propose(nil).Reason)
}

func TestTheSilenceCheckSeesAnEffect(t *testing.T) {
	r := newRig(t, mediator.Config{})
	p := r.plan(r.submit(write(100, 24)))
	before := r.outside()
	r.accept(p)
	after := r.outside()
	require.Equal(t, before.registerWrites+1, after.registerWrites)
	require.Equal(t, before.records+1, after.records)
	require.NotEqual(t, before.memory, after.memory)
}

func TestTheIntentIsLoggedBeforeTheDoorbell(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 24))
	p := r.plan(j)
	var logged commitlog.Record
	r.bus.atDoorbell = func(nvme.Command) { logged = r.log.records[len(r.log.records)-1] }
	command := r.accept(p)
	require.Equal(t, commitlog.Record{Kind: commitlog.Intent, Sequence: 2, Request: 1, Command: command, Side: p.Side}, logged)

	require.NoError(t, r.finish(command, nvme.StatusWriteFault))
	require.Equal(t, commitlog.Record{Kind: commitlog.Outcome, Sequence: 3, Request: 1, Intent: 2, Status: 0x280}, r.log.records[2])
}

func TestTheSpecificationAloneFixesTheLBA(t *testing.T) {
	request := write(100, 1)
	copy(request.Buffer.Segments[0], "astray")

	strict := newRig(t, mediator.Config{})
	strict.refuse(strict.plan(strict.submit(request)).at(200), driver.Mismatch)

	r := newRig(t, editedSpec(t, "lba = req.lba + req.progress", "lba = any"))
	j := r.submit(request)
	command := r.accept(r.plan(j).at(200))
	require.True(t, r.observe(r.submit(write(200, 1))).Busy, "the range held is the command's")
	require.False(t, r.observe(r.submit(write(100, 1))).Busy, "and not the request's")
	r.succeed(command)
	r.requireEnd(j, mediator.OK, 1)
	require.Equal(t, "astray", string(r.media(200, 1)[:6]))
	require.Equal(t, make([]byte, blockBytes), r.media(100, 1))
}

func TestNoSpecificationCanOverfillASlot(t *testing.T) {
	r := newRig(t, editedSpec(t, "slot in queue.free", "slot = any"))
	r.accept(r.planIn(r.submit(write(100, 8)), 0))
	j := r.submit(write(200, 8))
	for _, slot := range []driver.Slot{0, driver.Slot(defaults.Depth), math.MaxUint16} {
		require.Equal(t, "a slot holds one command", r.refuse(r.planIn(j, slot), driver.NotPermitted).Clause)
	}
}
