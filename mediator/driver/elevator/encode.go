package elevator

import (
	"math/bits"
	"slices"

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

func newEncoder(hello *driver.Hello) encoder {
	d := encoder{Hello: *hello}
	d.ListPages = slices.Clone(d.ListPages)
	for slot, pages := range d.ListPages {
		d.ListPages[slot] = slices.Clone(pages)
	}
	return d
}

// hashLBA makes a number that looks unrelated to lba.
func hashLBA(lba nvme.LBA) nvme.Blocks { return nvme.Blocks((lba + 1) * 0x9e3779b97f4a7c15 >> 17) }

// cut chooses the next piece. All but the last are over a third of the limit.
func (d *encoder) cut(r *driver.Dispatch, o *driver.Observation, avoid driver.SlotSet) piece {
	slots := o.FreeSlots &^ avoid
	if slots == 0 {
		slots = o.FreeSlots
	}
	p := piece{lba: r.LBA + nvme.LBA(o.Done), slot: driver.Slot(bits.Len64(uint64(slots)) - 1)}
	if r.Op == driver.Flush {
		return p
	}
	p.blocks = r.Blocks - o.Done
	if limit := d.Limit(r.Op); r.Blocks > limit {
		p.blocks = min(p.blocks, limit-hashLBA(p.lba)%(limit-limit/3))
	}
	return p
}

func (d *encoder) write(r *driver.Dispatch, o *driver.Observation, p piece) *driver.Proposal {
	d.draft.Request, d.draft.Token = r.Request, o.Token
	d.draft.Command, d.draft.Side = nvme.Command{}, d.draft.Side[:0]
	c := &d.draft.Command
	c.SetNamespace(d.Namespace)
	c.SetID(nvme.CommandID(p.slot))
	switch {
	case p.blocks == 0:
		c.SetOpcode(nvme.OpFlush)
		return &d.draft
	case r.Op == driver.Discard:
		d.writeDiscard(p)
		return &d.draft
	case r.Op == driver.WriteZeroes:
		c.SetOpcode(nvme.OpWriteZeroes)
	case r.Op == driver.Write:
		c.SetOpcode(nvme.OpWrite)
		d.writePointers(o, p)
	default:
		c.SetOpcode(nvme.OpRead)
		d.writePointers(o, p)
	}
	c.SetLBA(p.lba)
	c.SetBlocks(p.blocks)
	c.SetFUA(r.Durable && d.TrustFUA && p.blocks == r.Blocks)
	return &d.draft
}

// writePointers fills one list page at a time.
func (d *encoder) writePointers(o *driver.Observation, p piece) {
	lastByte := o.OffsetBytes + int(p.blocks)*d.BlockBytes - 1
	further, lists := o.Pages[1:lastByte/nvme.PageBytes+1], d.ListPages[p.slot]
	d.draft.Command.SetPRP1(o.Pages[0] | nvme.IOVA(o.OffsetBytes))
	if len(further) < 2 {
		for _, only := range further {
			d.draft.Command.SetPRP2(only)
		}
		return
	}
	d.draft.Command.SetPRP2(lists[0])
	const beforeChain = nvme.PRPsPerPage - 1
	for len(further) > nvme.PRPsPerPage {
		d.list(further[:beforeChain])
		further, lists = further[beforeChain:], lists[1:]
		d.list(lists[:1])
	}
	d.list(further)
}

func (d *encoder) list(pages []nvme.IOVA) {
	for _, page := range pages {
		d.draft.Side = nvme.AppendPRP(d.draft.Side, page)
	}
}

// writeDiscard shares the piece evenly among 2 to 7 ranges, or as many as it needs.
func (d *encoder) writeDiscard(p piece) {
	needed := (p.blocks-1)/nvme.MaxRangeBlocks + 1
	count := max(needed, min(2+hashLBA(p.lba)%6, p.blocks))
	c := &d.draft.Command
	c.SetOpcode(nvme.OpDatasetManagement)
	c.SetDeallocate(true)
	c.SetRanges(int(count))
	c.SetPRP1(d.ListPages[p.slot][0])
	for ; count > 0; count-- {
		share := p.blocks / count
		d.draft.Side = nvme.AppendRange(d.draft.Side, nvme.Range{LBA: p.lba, Blocks: share})
		p.lba += nvme.LBA(share)
		p.blocks -= share
	}
}
