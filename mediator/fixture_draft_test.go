package mediator_test

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// draft is a proposal not yet sent. It starts out right, and a test may then make it wrong.
type draft struct {
	driver.Proposal
	port *mediator.Port
}

// draft observes, and encodes the largest next piece or the flush, without FUA.
func (m *testMediator) draft(req submission) *draft {
	m.t.Helper()
	seen := m.observe(req)
	return m.encode(req, seen, seen.FreeSlots.Lowest(), min(req.Blocks-seen.Done, m.hello.Limit(req.Op)))
}

func (m *testMediator) draftPiece(req submission, blocks nvme.Blocks) *draft {
	m.t.Helper()
	seen := m.observe(req)
	return m.encode(req, seen, seen.FreeSlots.Lowest(), blocks)
}

func (m *testMediator) draftFlush(req submission) *draft { return m.draftPiece(req, 0) }

func (m *testMediator) draftIn(req submission, slot driver.Slot) *draft {
	m.t.Helper()
	return m.encode(req, m.observe(req), slot, req.Blocks)
}

func (p *draft) withFUA() *draft {
	p.Command.SetFUA(true)
	return p
}

func (p *draft) at(lba nvme.LBA) *draft {
	p.Command.SetLBA(lba)
	return p
}

func (p *draft) via(port *mediator.Port) *draft { return &draft{p.Proposal, port} }

var opcodeOf = map[driver.Op]nvme.Opcode{
	driver.Read: nvme.OpRead, driver.Write: nvme.OpWrite, driver.WriteZeroes: nvme.OpWriteZeroes,
}

// encode encodes the next piece of a request, or a flush if blocks is zero.
func (m *testMediator) encode(req submission, seen *driver.Observation, slot driver.Slot, blocks nvme.Blocks) *draft {
	p := &draft{driver.Proposal{Request: req.ID, Token: seen.Token}, req.port}
	p.Command.SetID(nvme.CommandID(slot))
	p.Command.SetNamespace(m.hello.Namespace)
	lba, lists := req.LBA+nvme.LBA(seen.Done), m.hello.ListPages[int(slot)%len(m.hello.ListPages)]
	switch {
	case blocks == 0:
	case req.Op == driver.Discard:
		p.Command.SetOpcode(nvme.OpDatasetManagement)
		p.Command.SetDeallocate(true)
		p.Command.SetPRP1(lists[0])
		p.setRanges(nvme.Range{LBA: lba, Blocks: blocks})
	default:
		p.Command.SetOpcode(opcodeOf[req.Op])
		p.Command.SetLBA(lba)
		p.Command.SetBlocks(blocks)
		if req.Op.MovesData() {
			pages := seen.Pages[:nvme.PagesTouched(seen.OffsetBytes, int(blocks)*m.hello.BlockBytes)]
			p.Command.SetPRP1(pages[0] + nvme.IOVA(seen.OffsetBytes))
			p.setLaterPages(pages[1:], lists)
		}
	}
	return p
}

func (p *draft) setRanges(ranges ...nvme.Range) *draft {
	p.Command.SetRanges(len(ranges))
	p.Side = nil
	for _, entry := range ranges {
		p.Side = nvme.AppendRange(p.Side, entry)
	}
	return p
}

func (p *draft) setLaterPages(pages, lists []nvme.IOVA) {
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

func (p *draft) appendPRPs(addresses ...nvme.IOVA) {
	for _, address := range addresses {
		p.Side = nvme.AppendPRP(p.Side, address)
	}
}
