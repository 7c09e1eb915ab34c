package reference

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// encoder turns a request's next step into a proposal, whose memory it reuses.
type encoder struct {
	hello    driver.Hello
	proposal driver.Proposal
}

func (e *encoder) depth() int { return len(e.hello.ListPages) }

var opcodes = [...]nvme.Opcode{
	driver.Read:        nvme.OpRead,
	driver.Write:       nvme.OpWrite,
	driver.WriteZeroes: nvme.OpWriteZeroes,
	driver.Discard:     nvme.OpDatasetManagement,
}

func (e *encoder) encode(r *driver.Dispatch, o *driver.Observation, slot driver.Slot) *driver.Proposal {
	p := &e.proposal
	*p = driver.Proposal{Request: r.Request, Token: o.Token, Side: p.Side[:0]}
	c := &p.Command
	c.SetID(nvme.CommandID(slot))
	c.SetNamespace(e.hello.Namespace)
	if r.Op == driver.Flush || o.Done == r.Blocks {
		c.SetOpcode(nvme.OpFlush)
		return p
	}
	c.SetOpcode(opcodes[r.Op])
	lba, blocks := r.LBA+nvme.LBA(o.Done), min(r.Blocks-o.Done, e.hello.Limit(r.Op))
	lists := e.hello.ListPages[slot]
	if r.Op == driver.Discard {
		setRanges(p, lba, blocks, lists[0])
		return p
	}
	c.SetLBA(lba)
	c.SetBlocks(blocks)
	// After one piece without FUA the flush is owed anyway.
	c.SetFUA(r.Durable && e.hello.TrustFUA && o.AllFUA)
	if r.Op.MovesData() {
		touched := nvme.PagesTouched(o.OffsetBytes, int(blocks)*e.hello.BlockBytes)
		setPRPs(p, o.Pages[:touched], o.OffsetBytes, lists)
	}
	return p
}

func setPRPs(p *driver.Proposal, pages []nvme.IOVA, offsetBytes int, lists []nvme.IOVA) {
	p.Command.SetPRP1(pages[0] + nvme.IOVA(offsetBytes))
	rest := pages[1:]
	switch len(rest) {
	case 0:
		return
	case 1:
		p.Command.SetPRP2(rest[0])
		return
	}
	p.Command.SetPRP2(lists[0])
	for i, page := range rest {
		// A list page's last place chains to the next, unless one entry is left.
		if next := len(p.Side) + nvme.PRPBytes; next%nvme.PageBytes == 0 && i < len(rest)-1 {
			p.Side = nvme.AppendPRP(p.Side, lists[next/nvme.PageBytes])
		}
		p.Side = nvme.AppendPRP(p.Side, page)
	}
}

func setRanges(p *driver.Proposal, lba nvme.LBA, blocks nvme.Blocks, list nvme.IOVA) {
	for blocks > 0 && len(p.Side) < nvme.MaxRanges*nvme.RangeBytes {
		length := min(blocks, nvme.MaxRangeBlocks)
		p.Side = nvme.AppendRange(p.Side, nvme.Range{LBA: lba, Blocks: length})
		lba, blocks = lba+nvme.LBA(length), blocks-length
	}
	p.Command.SetPRP1(list)
	p.Command.SetRanges(len(p.Side) / nvme.RangeBytes)
	p.Command.SetDeallocate(true)
}
