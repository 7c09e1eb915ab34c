package mediator_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// fuzzSituation is a request at some point of its life. Beside it, in slot 0, a
// write of the blocks from fuzzBusyStart to fuzzBusyEnd is in the device.
type fuzzSituation struct {
	name          string
	op            driver.Op
	lba           nvme.LBA
	blocks, done  nvme.Blocks
	durable       bool
	offsetBytes   int
	transferPages int
}

const (
	fuzzDepth                  = 3
	fuzzBusyStart, fuzzBusyEnd = 100, 108
)

var fuzzSituations = []fuzzSituation{
	{name: "a write of one page", op: driver.Write, lba: fuzzBusyEnd, blocks: 8},
	{name: "a read of two pages", op: driver.Read, lba: 1<<32 - 1, blocks: 2, offsetBytes: 4092},
	{name: "a durable write with a list", op: driver.Write, blocks: 32, durable: true, offsetBytes: 512},
	{name: "a first piece", op: driver.Write, lba: 200, blocks: 70},
	{name: "a later piece", op: driver.Read, lba: 200, blocks: 70, done: 5, offsetBytes: 4},
	{name: "a last piece", op: driver.Write, lba: 200, blocks: 40, done: 32, durable: true},
	{name: "a piece that must stop short of a busy range", op: driver.Read, lba: fuzzBusyStart - 9, blocks: 40},
	{name: "a write that is owed its flush", op: driver.Write, blocks: 1, done: 1, durable: true},
	{name: "a flush", op: driver.Flush},
	{name: "durable zeroes", op: driver.WriteZeroes, lba: 7, blocks: 9, durable: true},
	{name: "zeroes in pieces", op: driver.WriteZeroes, lba: 200, blocks: 1<<16 + 1},
	{name: "a discard", op: driver.Discard, lba: 200, blocks: 300},
	{name: "a discard in pieces", op: driver.Discard, lba: 200, blocks: 1 << 40},
	{name: "a list that chains", op: driver.Write, lba: 200, blocks: 514 * 8, transferPages: 1024},
}

// FuzzProposal offers the mediator any bytes at all, given as their difference from a
// well-formed proposal. It must accept exactly those that are right, and refuse the others with no effect.
func FuzzProposal(f *testing.F) {
	for i := range fuzzSituations {
		f.Add(uint8(i), uint16(0), uint8(0), []byte{}, int16(0))
		f.Add(uint8(i), uint16(9), uint8(2), []byte{}, int16(0))
		// Another slot, FUA, a token's bit, a side byte, a chain pointer; then side bytes too many.
		for _, flip := range []string{"\x02\x00\x03", "\x33\x00\x40", "\x40\x00\x01", "\x58\x00\x10", "\x49\x10\x10"} {
			f.Add(uint8(i), uint16(0), uint8(0), []byte(flip), int16(0))
		}
		f.Add(uint8(i), uint16(0), uint8(0), []byte{}, int16(16))
	}
	f.Fuzz(func(t *testing.T, situation uint8, blocks uint16, cuts uint8, flips []byte, moreSideBytes int16) {
		s := fuzzSituations[int(situation)%len(fuzzSituations)]
		m, req := s.arrange(t)
		seen := m.observe(req)
		p := m.fuzzDraft(req, seen, nvme.Blocks(blocks), int(cuts))
		p.Side = append(p.Side, make([]byte, max(moreSideBytes, 0))...)[:max(len(p.Side)+int(moreSideBytes), 0)]
		fuzzFlip(&p.Proposal, flips)

		before, offered := m.effects(), p.Proposal
		verdict := p.port.Propose(&p.Proposal)
		right := offered.Token == seen.Token && m.fuzzIsRight(req, seen, &offered)
		require.Equal(t, right, verdict.Reason == driver.Accepted, "%s: %+v\ncommand %x\nside %x", s.name, verdict, offered.Command, offered.Side)
		require.NoError(t, m.Poll())
		m.requireNoResult()
		if !right {
			require.Equal(t, before, m.effects(), "%s: a rejection is silent", s.name)
			return
		}
		sent, slot := m.bus.sent[len(m.bus.sent)-1], offered.Command.ID()
		require.Equal(t, before.registerWrites+1, m.bus.registerWrites)
		require.Equal(t, slot, sent.ID()%driver.MaxSlots)
		sent.SetID(slot)
		require.Equal(t, offered.Command, sent)
		for i, page := range slices.Collect(slices.Chunk(offered.Side, device.PageBytes)) {
			require.Equal(t, page, m.bus.at(m.hello.ListPages[slot][i])[:len(page)])
		}
	})
}

func (s fuzzSituation) arrange(t *testing.T) (*testMediator, submission) {
	m := newMediatorOn(t, model.Config{MaxTransferPages: max(s.transferPages, 4), Capacity: 1 << 42}, withLimits(mediator.Limits{Depth: fuzzDepth}))
	m.start(m.submit(write(fuzzBusyStart, fuzzBusyEnd-fuzzBusyStart)))
	request := mediator.Request{Op: s.op, LBA: s.lba, Blocks: s.blocks, Durable: s.durable}
	if s.op.MovesData() {
		// Two mappings, so that the pages are not all neighbours.
		pages := nvme.PagesTouched(s.offsetBytes, int(s.blocks)*blockBytes)
		request.Buffer = mediator.Buffer{OffsetBytes: s.offsetBytes, Segments: [][]byte{device.NewPages(1), device.NewPages(pages)}}
	}
	req := m.submit(request)
	if s.done > 0 {
		m.succeed(m.accept(m.draftPiece(req, s.done)))
	}
	return m, req
}

// fuzzDraft encodes the given number of blocks, or the most allowed if that is zero or too many.
// A discard is split into as many as cuts+1 ranges.
func (m *testMediator) fuzzDraft(req submission, seen *driver.Observation, blocks nvme.Blocks, cuts int) *draft {
	most := min(req.Blocks-seen.Done, m.hello.Limit(req.Op), nvme.MaxRangeBlocks)
	if blocks == 0 || blocks > most {
		blocks = most
	}
	p := m.encode(req, seen, seen.FreeSlots.Lowest(), blocks)
	if req.Op == driver.Discard {
		var ranges []nvme.Range
		lba := req.LBA
		for ; len(ranges) < cuts && blocks > 1; lba, blocks = lba+1, blocks-1 {
			ranges = append(ranges, nvme.Range{LBA: lba, Blocks: 1})
		}
		p.setRanges(append(ranges, nvme.Range{LBA: lba, Blocks: blocks})...)
	}
	return p
}

// fuzzFlip takes three bytes at a time: a place in the command, token and side bytes, and the bits to flip there.
func fuzzFlip(p *driver.Proposal, flips []byte) {
	all := slices.Concat(p.Command[:], p.Token[:], p.Side)
	for ; len(flips) >= 3; flips = flips[3:] {
		all[int(binary.LittleEndian.Uint16(flips))%len(all)] ^= flips[2]
	}
	all = all[copy(p.Command[:], all):]
	p.Side = all[copy(p.Token[:], all):]
}

// fuzzIsRight reads from a proposal only what a driver may choose. If those choices
// are allowed, it encodes them afresh, and every bit must come out the same.
func (m *testMediator) fuzzIsRight(req submission, seen *driver.Observation, p *driver.Proposal) bool {
	slot, left, limit := driver.Slot(p.Command.ID()), req.Blocks-seen.Done, m.hello.Limit(req.Op)
	if p.Command.ID() == 0 || p.Command.ID() >= fuzzDepth {
		return false
	}
	start, blocks := req.LBA+nvme.LBA(seen.Done), p.Command.Blocks()
	var ranges []nvme.Range
	switch {
	case left == 0:
		blocks = 0
	case req.Op == driver.Discard:
		blocks = 0
		for entry := range slices.Chunk(p.Side, nvme.RangeBytes) {
			if len(entry) < nvme.RangeBytes || nvme.RangeAt(entry, 0).Blocks == 0 || len(ranges) == nvme.MaxRanges {
				return false
			}
			ranges = append(ranges, nvme.Range{LBA: start + nvme.LBA(blocks), Blocks: nvme.RangeAt(entry, 0).Blocks})
			blocks += nvme.RangeAt(entry, 0).Blocks
		}
	}
	cutWrongly := blocks == 0 || blocks > min(left, limit) || req.Blocks <= limit && blocks != req.Blocks
	if left > 0 && (cutWrongly || start < fuzzBusyEnd && start+nvme.LBA(blocks) > fuzzBusyStart) {
		return false
	}
	want := m.encode(req, seen, slot, min(blocks, nvme.MaxRangeBlocks))
	if ranges != nil {
		want.setRanges(ranges...)
	}
	if left > 0 && req.Durable {
		want.Command.SetFUA(p.Command.FUA())
	}
	return want.Command == p.Command && bytes.Equal(want.Side, p.Side)
}
