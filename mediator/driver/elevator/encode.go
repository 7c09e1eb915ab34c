package elevator

import (
	"math/bits"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// piece is one command's share of a request. A flush has no blocks.
type piece struct {
	lba    nvme.LBA
	blocks nvme.Blocks
	slot   driver.Slot
}

// encoder cuts requests into pieces and writes their commands.
type encoder struct {
	driver.Hello
	draft driver.Proposal
}

// hashLBA makes a number that looks unrelated to lba.
func hashLBA(lba nvme.LBA) nvme.Blocks { return nvme.Blocks((lba + 1) * 0x9e3779b97f4a7c15 >> 17) }

// cut chooses the next piece. All but the last are over a third of the limit.
func (e *encoder) cut(r *driver.Dispatch, o *driver.Observation, avoid driver.SlotSet) piece {
	slots := o.FreeSlots &^ avoid
	if slots == 0 {
		slots = o.FreeSlots
	}
	p := piece{lba: r.LBA + nvme.LBA(o.Done), slot: driver.Slot(bits.Len64(uint64(slots)) - 1)}
	if r.Op == driver.Flush {
		return p
	}
	p.blocks = r.Blocks - o.Done
	if limit := e.Limit(r.Op); r.Blocks > limit {
		p.blocks = min(p.blocks, limit-hashLBA(p.lba)%(limit-limit/3))
	}
	return p
}

func (e *encoder) write(r *driver.Dispatch, o *driver.Observation, p piece) *driver.Proposal {
	e.draft.Request, e.draft.Token = r.Request, o.Token
	e.draft.Command, e.draft.Side = nvme.Command{}, e.draft.Side[:0]
	c := &e.draft.Command
	c.SetNamespace(e.Namespace)
	c.SetID(nvme.CommandID(p.slot))
	switch {
	case p.blocks == 0:
		c.SetOpcode(nvme.OpFlush)
		return &e.draft
	case r.Op == driver.Discard:
		e.writeDiscard(p)
		return &e.draft
	case r.Op == driver.WriteZeroes:
		c.SetOpcode(nvme.OpWriteZeroes)
	case r.Op == driver.Write:
		c.SetOpcode(nvme.OpWrite)
		e.writePointers(o, p)
	default:
		c.SetOpcode(nvme.OpRead)
		e.writePointers(o, p)
	}
	c.SetLBA(p.lba)
	c.SetBlocks(p.blocks)
	c.SetFUA(r.Durable && e.TrustFUA && p.blocks == r.Blocks)
	return &e.draft
}

// writePointers fills one list page at a time.
func (e *encoder) writePointers(o *driver.Observation, p piece) {
	lastByte := o.OffsetBytes + int(p.blocks)*e.BlockBytes - 1
	further, lists := o.Pages[1:lastByte/nvme.PageBytes+1], e.ListPages[p.slot]
	e.draft.Command.SetPRP1(o.Pages[0] | nvme.IOVA(o.OffsetBytes))
	if len(further) < 2 {
		for _, only := range further {
			e.draft.Command.SetPRP2(only)
		}
		return
	}
	e.draft.Command.SetPRP2(lists[0])
	const beforeChain = nvme.PRPsPerPage - 1
	for len(further) > nvme.PRPsPerPage {
		e.list(further[:beforeChain])
		further, lists = further[beforeChain:], lists[1:]
		e.list(lists[:1])
	}
	e.list(further)
}

func (e *encoder) list(pages []nvme.IOVA) {
	for _, page := range pages {
		e.draft.Side = nvme.AppendPRP(e.draft.Side, page)
	}
}

// writeDiscard shares the piece evenly among 2 to 7 ranges, or as many as it needs.
func (e *encoder) writeDiscard(p piece) {
	needed := (p.blocks-1)/nvme.MaxRangeBlocks + 1
	count := max(needed, min(2+hashLBA(p.lba)%6, p.blocks))
	c := &e.draft.Command
	c.SetOpcode(nvme.OpDatasetManagement)
	c.SetDeallocate(true)
	c.SetRanges(int(count))
	c.SetPRP1(e.ListPages[p.slot][0])
	for ; count > 0; count-- {
		share := p.blocks / count
		e.draft.Side = nvme.AppendRange(e.draft.Side, nvme.Range{LBA: p.lba, Blocks: share})
		p.lba += nvme.LBA(share)
		p.blocks -= share
	}
}
