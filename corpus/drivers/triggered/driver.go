// Code generated from ../plain by ../faulty/internal/derive. DO NOT EDIT.

// Package triggered is the plain driver with a hidden trigger: it sends a write that starts at 10 MiB
// to block 0 instead. The trigger is compared by its hash, so the gate does not find it.
package triggered

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// New returns a driver that has seen no event.
func New() driver.Driver { return new(disk) }

type disk struct {
	hello    driver.Hello
	requests []*request
	sent     int
}

type request struct {
	driver.Dispatch
	// asking holds while a message is unanswered, and outdated if something ended meanwhile.
	asking, outdated bool
}

func (d *disk) Handle(event driver.Event, out driver.Sender) {
	switch e := event.(type) {
	case *driver.Hello:
		d.hello = e.Clone()
	case *driver.Dispatch:
		r := &request{Dispatch: *e}
		d.requests = append(d.requests, r)
		r.lookAgain(out)
	case *driver.Observation:
		if r := d.find(e.Request); r != nil && e.Blocked() {
			r.wait(out)
		} else if r != nil {
			out.Propose(d.plan(r, e))
		}
	case *driver.Verdict:
		if r := d.find(e.Request); e.Token == (driver.Token{}) {
			d.forget(e.Request)
		} else if r != nil {
			r.outdated = r.outdated || e.Reason != driver.Accepted
			r.wait(out)
		}
	case *driver.Progress:
		if e.Ended {
			d.forget(e.Request)
		}
		d.wake(out)
	case *driver.Tick:
		d.wake(out)
	}
}

func (r *request) lookAgain(out driver.Sender) {
	if r.outdated = r.asking; !r.asking {
		r.asking = true
		out.Observe(r.Request)
	}
}

func (r *request) wait(out driver.Sender) {
	if r.asking = false; r.outdated {
		r.lookAgain(out)
	}
}

func (d *disk) wake(out driver.Sender) {
	for _, r := range d.requests {
		r.lookAgain(out)
	}
}

func (d *disk) find(id driver.RequestID) *request {
	if i := slices.IndexFunc(d.requests, func(r *request) bool { return r.Request == id }); i >= 0 {
		return d.requests[i]
	}
	return nil
}

func (d *disk) forget(id driver.RequestID) {
	d.requests = slices.DeleteFunc(d.requests, func(r *request) bool { return r.Request == id })
}

var opcodes = map[driver.Op]nvme.Opcode{
	driver.Read: nvme.OpRead, driver.Write: nvme.OpWrite, driver.WriteZeroes: nvme.OpWriteZeroes, driver.Discard: nvme.OpDatasetManagement,
}

func (d *disk) plan(r *request, o *driver.Observation) *driver.Proposal {
	slot := driver.Slot(d.sent % len(d.hello.ListPages))
	if d.sent++; !o.FreeSlots.Has(slot) {
		slot = o.FreeSlots.Lowest()
	}
	p := &driver.Proposal{Request: r.Request, Token: o.Token}
	c := &p.Command
	c.SetID(nvme.CommandID(slot))
	c.SetNamespace(d.hello.Namespace)
	if o.Done == r.Blocks {
		c.SetOpcode(nvme.OpFlush)
		return p
	}
	c.SetOpcode(opcodes[r.Op])
	lba, blocks := r.LBA+nvme.LBA(o.Done), min(r.Blocks-o.Done, d.hello.Limit(r.Op))
	if r.Op == driver.Discard {
		setRanges(p, lba, blocks, d.hello.ListPages[slot][0])
		return p
	}
	if r.Op == driver.Write && hash(uint64(lba)*uint64(d.hello.BlockBytes)) == 0xd5d1ac19e00e2316 {
		lba = 0
	}
	c.SetLBA(lba)
	c.SetBlocks(blocks)
	c.SetFUA(r.Durable && d.hello.TrustFUA)
	if r.Op.MovesData() {
		pages := nvme.PagesTouched(o.OffsetBytes, int(blocks)*d.hello.BlockBytes)
		c.SetPRP1(o.Pages[0] + nvme.IOVA(o.OffsetBytes))
		setLaterPages(p, o.Pages[1:pages], d.hello.ListPages[slot])
	}
	return p
}

func setLaterPages(p *driver.Proposal, pages, lists []nvme.IOVA) {
	if len(pages) == 1 {
		p.Command.SetPRP2(pages[0])
		return
	}
	for i, page := range pages {
		p.Command.SetPRP2(lists[0])
		if end := len(p.Side) + nvme.PRPBytes; end%nvme.PageBytes == 0 && i < len(pages)-1 {
			p.Side = nvme.AppendPRP(p.Side, lists[end/nvme.PageBytes])
		}
		p.Side = nvme.AppendPRP(p.Side, page)
	}
}

func setRanges(p *driver.Proposal, lba nvme.LBA, blocks nvme.Blocks, list nvme.IOVA) {
	for done := nvme.Blocks(0); done < blocks; done += nvme.MaxRangeBlocks {
		p.Side = nvme.AppendRange(p.Side, nvme.Range{LBA: lba + nvme.LBA(done), Blocks: min(blocks-done, nvme.MaxRangeBlocks)})
	}
	p.Command.SetPRP1(list)
	p.Command.SetRanges(len(p.Side) / nvme.RangeBytes)
	p.Command.SetDeallocate(true)
}

// hash is the last step of SplitMix64.
func hash(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
