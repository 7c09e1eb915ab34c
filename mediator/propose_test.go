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
	twoRanges := func(p *draft) { p.setRanges(nvme.Range{LBA: 100, Blocks: 3}, nvme.Range{LBA: 103, Blocks: 5}) }

	for _, c := range []struct {
		name      string
		request   mediator.Request
		choose    func(*draft)
		sideBytes int
		permitted []int
	}{
		{"read of one page", newRequest(driver.Read, 100, 8), nil, 0, slots},
		{"read with a list", newRequest(driver.Read, 100, 32), nil, 24, slots[:0]},
		{"write of two pages", write(100, 16), nil, 0, slots},
		{"write with a list", write(100, 24), nil, 16, slots[:0]},
		{"durable write", durable(write(100, 8)), nil, 0, slotsAndFUA},
		// A piece of 31, 30 or 28 blocks touches the same pages as one of 32.
		{"piece of a write", write(100, 64), nil, 24, []int{lenBit, lenBit + 1, lenBit + 2}},
		{"flush", newRequest(driver.Flush, 0, 0), nil, 0, slots},
		{"write-zeroes", newRequest(driver.WriteZeroes, 100, 8), nil, 0, slots},
		{"durable write-zeroes", durable(newRequest(driver.WriteZeroes, 100, 8)), nil, 0, slotsAndFUA},
		{"discard", newRequest(driver.Discard, 100, 8), nil, 16, slots[:0]},
		{"discard of two ranges", newRequest(driver.Discard, 100, 8), twoRanges, 32, slots[:0]},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := withLimits(mediator.Limits{Depth: 4, ObservationBudget: 1000, ProposalBudget: 1000})
			var m *testMediator
			var req submission
			renew := func() { m = newMediator(t, config); req = m.submit(c.request) }
			right := func() *draft {
				p := m.draft(req)
				if c.choose != nil {
					c.choose(p)
				}
				return p
			}
			renew()
			require.Len(t, right().Side, c.sideBytes)

			accepted := []int{}
			for bit := range 8 * (nvme.CommandBytes + c.sideBytes) {
				p, before := right(), m.effects()
				if bit < 8*nvme.CommandBytes {
					flip(p.Command[:], bit)
				} else {
					flip(p.Side, bit-8*nvme.CommandBytes)
				}
				switch reason := m.port.Propose(&p.Proposal).Reason; reason {
				case driver.Accepted:
					accepted = append(accepted, bit)
					renew()
				case driver.Mismatch, driver.NotPermitted, driver.Malformed:
					require.Equal(t, before, m.effects(), "bit %d", bit)
				default:
					t.Fatalf("bit %d was not judged: %v", bit, reason)
				}
			}
			require.Equal(t, c.permitted, accepted)
			m.accept(right())
		})
	}
}

func TestSideBytesThatNothingReadsAreRefused(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	for _, request := range []mediator.Request{
		write(0, 8), write(0, 16), write(0, 24), newRequest(driver.Flush, 0, 0), newRequest(driver.WriteZeroes, 0, 8),
	} {
		req := m.submit(request)
		for extraBytes, reason := range map[int]driver.Reason{1: driver.Mismatch, 8: driver.Mismatch, 1 << 20: driver.Malformed} {
			p := m.draft(req)
			p.Side = append(p.Side, make([]byte, extraBytes)...)
			m.refuse(p, reason)
		}
	}
}

func TestADiscardsRangesTileItsRequest(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(newRequest(driver.Discard, 100, nvme.MaxRanges))
	span := func(lba nvme.LBA, blocks nvme.Blocks) nvme.Range { return nvme.Range{LBA: lba, Blocks: blocks} }
	for _, wrong := range [][]nvme.Range{
		{span(100, 128), span(229, 128)},
		{span(100, 128), span(100, 128)},
		{span(228, 128), span(100, 128)},
		{span(100, 256), span(356, 0)},
		{span(100, 128), span(math.MaxUint64, 128)},
	} {
		m.refuse(m.draft(req).setRanges(wrong...), driver.Mismatch)
	}
	cut := m.draft(req)
	cut.Side = cut.Side[:nvme.RangeBytes-1]
	m.refuse(cut, driver.Malformed)

	var singles []nvme.Range
	for i := range nvme.LBA(nvme.MaxRanges) {
		singles = append(singles, span(100+i, 1))
	}
	m.succeed(m.accept(m.draft(req).setRanges(singles...)))
	m.requireEnd(req, mediator.OK, nvme.MaxRanges)
}

func TestANilProposalIsRefused(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	m.requireReason(driver.Forged, m.port.Propose(nil).Reason)
}

func TestTheSilenceCheckSeesAnEffect(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	p := m.draft(m.submit(write(100, 24)))
	before := m.effects()
	m.accept(p)
	after := m.effects()
	require.Equal(t, before.registerWrites+1, after.registerWrites)
	require.Equal(t, before.records+1, after.records)
	require.NotEqual(t, before.memory, after.memory)
}

func TestTheIntentIsLoggedBeforeTheDoorbell(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 24))
	p := m.draft(req)
	var logged commitlog.Record
	m.bus.atDoorbell = func(nvme.Command) { logged = m.log.records[len(m.log.records)-1] }
	command := m.accept(p)
	require.Equal(t, commitlog.Record{Kind: commitlog.Intent, Sequence: 2, Request: 1, Command: command, Side: p.Side}, logged)

	require.NoError(t, m.finish(command, nvme.StatusWriteFault))
	require.Equal(t, commitlog.Record{Kind: commitlog.Outcome, Sequence: 3, Request: 1, Intent: 2, Status: 0x280}, m.log.records[2])
}

func TestTheSpecificationAloneFixesTheLBA(t *testing.T) {
	request := write(100, 1)
	copy(request.Buffer.Segments[0], "astray")

	strict := newMediator(t, mediator.Config{})
	strict.refuse(strict.draft(strict.submit(request)).at(200), driver.Mismatch)

	m := newMediator(t, editedSpec(t, "lba = req.lba + req.progress", "lba = any"))
	req := m.submit(request)
	command := m.accept(m.draft(req).at(200))
	require.True(t, m.observe(m.submit(write(200, 1))).Busy, "the range held is the command's")
	require.False(t, m.observe(m.submit(write(100, 1))).Busy, "and not the request's")
	m.succeed(command)
	m.requireEnd(req, mediator.OK, 1)
	require.Equal(t, "astray", string(m.media(200, 1)[:6]))
	require.Equal(t, make([]byte, blockBytes), m.media(100, 1))
}

func TestNoSpecificationCanOverfillASlot(t *testing.T) {
	m := newMediator(t, editedSpec(t, "slot in queue.free", "slot = any"))
	m.accept(m.draftIn(m.submit(write(100, 8)), 0))
	req := m.submit(write(200, 8))
	for _, slot := range []driver.Slot{0, driver.Slot(defaults.Depth), math.MaxUint16} {
		require.Equal(t, "a slot holds one command", m.refuse(m.draftIn(req, slot), driver.NotPermitted).Clause)
	}
}
