package mediator_test

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// plan is a proposal not yet sent. It starts out right, for a test to spoil.
type plan struct {
	driver.Proposal
	port *mediator.Port
}

// plan observes, and encodes the largest next piece or the flush, without FUA.
func (r *rig) plan(j job) *plan {
	r.t.Helper()
	seen := r.observe(j)
	return r.encode(j, seen, seen.FreeSlots.Lowest(), min(j.Blocks-seen.Done, r.hello.Limit(j.Op)))
}

func (r *rig) planPiece(j job, blocks nvme.Blocks) *plan {
	r.t.Helper()
	seen := r.observe(j)
	return r.encode(j, seen, seen.FreeSlots.Lowest(), blocks)
}

func (r *rig) planFlush(j job) *plan { return r.planPiece(j, 0) }

func (r *rig) planIn(j job, slot driver.Slot) *plan {
	r.t.Helper()
	return r.encode(j, r.observe(j), slot, j.Blocks)
}

func (p *plan) withFUA() *plan {
	p.Command.SetFUA(true)
	return p
}

func (p *plan) at(lba nvme.LBA) *plan {
	p.Command.SetLBA(lba)
	return p
}

func (p *plan) via(port *mediator.Port) *plan { return &plan{p.Proposal, port} }

var opcodeOf = map[driver.Op]nvme.Opcode{
	driver.Read: nvme.OpRead, driver.Write: nvme.OpWrite, driver.WriteZeroes: nvme.OpWriteZeroes,
}

// encode makes a flush of no blocks.
func (r *rig) encode(j job, seen *driver.Observation, slot driver.Slot, blocks nvme.Blocks) *plan {
	p := &plan{driver.Proposal{Request: j.ID, Token: seen.Token}, j.port}
	p.Command.SetID(nvme.CommandID(slot))
	p.Command.SetNamespace(r.hello.Namespace)
	lba, lists := j.LBA+nvme.LBA(seen.Done), r.hello.ListPages[int(slot)%len(r.hello.ListPages)]
	switch {
	case blocks == 0:
	case j.Op == driver.Discard:
		p.Command.SetOpcode(nvme.OpDatasetManagement)
		p.Command.SetDeallocate(true)
		p.Command.SetPRP1(lists[0])
		p.setRanges(nvme.Range{LBA: lba, Blocks: blocks})
	default:
		p.Command.SetOpcode(opcodeOf[j.Op])
		p.Command.SetLBA(lba)
		p.Command.SetBlocks(blocks)
		if j.Op.MovesData() {
			pages := seen.Pages[:nvme.PagesTouched(seen.OffsetBytes, int(blocks)*r.hello.BlockBytes)]
			p.Command.SetPRP1(pages[0] + nvme.IOVA(seen.OffsetBytes))
			p.setLaterPages(pages[1:], lists)
		}
	}
	return p
}

func (p *plan) setRanges(ranges ...nvme.Range) *plan {
	p.Command.SetRanges(len(ranges))
	p.Side = nil
	for _, entry := range ranges {
		p.Side = nvme.AppendRange(p.Side, entry)
	}
	return p
}

func (p *plan) setLaterPages(pages, lists []nvme.IOVA) {
	switch len(pages) {
	case 0:
	case 1:
		p.Command.SetPRP2(pages[0])
	default:
		p.Command.SetPRP2(lists[0])
		for ; len(pages) > nvme.PRPsPerPage; pages, lists = pages[nvme.PRPsPerPage-1:], lists[1:] {
			p.appendPRPs(pages[:nvme.PRPsPerPage-1]...)
			p.appendPRPs(lists[1])
		}
		p.appendPRPs(pages...)
	}
}

func (p *plan) appendPRPs(addresses ...nvme.IOVA) {
	for _, address := range addresses {
		p.Side = nvme.AppendPRP(p.Side, address)
	}
}
