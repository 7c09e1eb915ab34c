package blueprinted

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// encoder turns a request and its latest observation into the next command. It
// remembers nothing of earlier pieces, which may have been another driver's.
type encoder struct {
	device driver.Hello
	// proposal is used again and again, since Propose copies it.
	proposal driver.Proposal
}

func newEncoder(hello *driver.Hello) encoder {
	// The event's slices are good only until Handle returns.
	device := *hello
	device.ListPages = make([][]nvme.IOVA, len(hello.ListPages))
	for slot, pages := range hello.ListPages {
		device.ListPages[slot] = slices.Clone(pages)
	}
	return encoder{device: device}
}

func (e *encoder) slots() int { return len(e.device.ListPages) }

// next returns a proposal that is good until the next call.
func (e *encoder) next(r *driver.Dispatch, o *driver.Observation, slot driver.Slot) *driver.Proposal {
	p := &e.proposal
	*p = driver.Proposal{Request: r.Request, Token: o.Token, Side: p.Side[:0]}
	p.Command.SetID(nvme.CommandID(slot))
	p.Command.SetNamespace(e.device.Namespace)

	lba := r.LBA + nvme.LBA(o.Done)
	blocks := min(r.Blocks-o.Done, e.device.Limit(r.Op))
	// FUA is worth its cost only where it can save the flush.
	fua := r.Durable && e.device.TrustFUA && o.AllFUA
	listPages := e.device.ListPages[slot]

	switch {
	case r.Op == driver.Flush, o.Done == r.Blocks:
		// A request that is pending with every block done lacks only its flush.
		p.Command.SetOpcode(nvme.OpFlush)
	case r.Op == driver.Read:
		setExtent(&p.Command, nvme.OpRead, lba, blocks, false)
	case r.Op == driver.Write:
		setExtent(&p.Command, nvme.OpWrite, lba, blocks, fua)
	case r.Op == driver.WriteZeroes:
		setExtent(&p.Command, nvme.OpWriteZeroes, lba, blocks, fua)
	case r.Op == driver.Discard:
		setDiscard(p, lba, blocks, listPages[0])
	}
	if r.Op.MovesData() && blocks > 0 {
		touched := nvme.PagesTouched(o.OffsetBytes, int(blocks)*e.device.BlockBytes)
		setPRPs(p, o.Pages[:touched], o.OffsetBytes, listPages)
	}
	return p
}

func setExtent(c *nvme.Command, op nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks, fua bool) {
	c.SetOpcode(op)
	c.SetLBA(lba)
	c.SetBlocks(blocks)
	c.SetFUA(fua)
}

// setPRPs takes exactly the pages that the command touches.
func setPRPs(p *driver.Proposal, pages []nvme.IOVA, offsetBytes int, listPages []nvme.IOVA) {
	p.Command.SetPRP1(pages[0] + nvme.IOVA(offsetBytes))
	rest := pages[1:]
	switch len(rest) {
	case 0:
	case 1:
		p.Command.SetPRP2(rest[0])
	default:
		p.Command.SetPRP2(listPages[0])
		for i, page := range rest {
			// A list page's last place is a link, unless the last entry can have it.
			place := len(p.Side) / nvme.PRPBytes
			if (place+1)%nvme.PRPsPerPage == 0 && i < len(rest)-1 {
				p.Side = nvme.AppendPRP(p.Side, listPages[(place+1)/nvme.PRPsPerPage])
			}
			p.Side = nvme.AppendPRP(p.Side, page)
		}
	}
}

func setDiscard(p *driver.Proposal, lba nvme.LBA, blocks nvme.Blocks, listPage nvme.IOVA) {
	for blocks > 0 {
		// A range's count has only 32 bits.
		n := min(blocks, nvme.MaxRangeBlocks)
		p.Side = nvme.AppendRange(p.Side, nvme.Range{LBA: lba, Blocks: n})
		lba += nvme.LBA(n)
		blocks -= n
	}
	p.Command.SetOpcode(nvme.OpDatasetManagement)
	p.Command.SetPRP1(listPage)
	p.Command.SetRanges(len(p.Side) / nvme.RangeBytes)
	p.Command.SetDeallocate(true)
}
