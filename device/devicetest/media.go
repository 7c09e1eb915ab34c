package devicetest

import (
	"bytes"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// someBlocks is the size of the area for cases that need no particular size.
const someBlocks = 48

var mediaCases = []testCase{
	{name: "end-of-window", run: checkWindowEnd},
	{name: "lba-past-32-bits", run: checkWideLBA},
	{name: "write-zeroes", run: checkZeroes},
	{name: "discard", run: checkDiscard},
	{name: "flush", run: func(s *session) error { return s.checkPersisted(flushed, nil) }},
	{name: "fua", run: func(s *session) error { return s.checkPersisted(forced, nil) }},
	{name: "flush-survives-power-cut", run: func(s *session) error { return s.checkDurable(flushed) }},
	{name: "fua-survives-power-cut", run: func(s *session) error { return s.checkDurable(forced) }},
}

func checkWindowEnd(s *session) error { return s.checkApart(s.options.Window.end() - 3) }

func checkWideLBA(s *session) error { return s.checkApart(s.options.Window.First + 1<<32) }

// checkApart checks that blocks at start are not those at the start of the window.
func (s *session) checkApart(start nvme.LBA) error {
	near, err := s.prepare(1)
	if err != nil {
		return err
	}
	far, err := s.prepareAt(start, 1)
	if err != nil {
		return err
	}
	if err := near.verify(); err != nil {
		return err
	}
	return far.verify()
}

func checkZeroes(s *session) error {
	if s.geometry.MaxZeroes == 0 {
		return skip("the controller lacks Write Zeroes")
	}
	a, err := s.prepare(someBlocks)
	if err != nil {
		return err
	}
	for _, r := range []nvme.Range{{LBA: a.first, Blocks: 1}, {LBA: a.first + 2, Blocks: min(someBlocks-2, s.geometry.MaxZeroes)}} {
		clear(a.expected(r.LBA, r.Blocks))
		if err := a.demandAndVerify(s.rangeCommand(nvme.OpWriteZeroes, r.LBA, r.Blocks)); err != nil {
			return err
		}
	}
	return nil
}

func checkDiscard(s *session) error {
	if s.geometry.MaxDiscard == 0 {
		return skip("the controller lacks Dataset Management")
	}
	if s.geometry.MaxDiscard < someBlocks || s.takesOneRange() {
		return skip("it needs a discard of %d blocks in two ranges, which is over the controller's limits", someBlocks)
	}
	a, err := s.prepare(someBlocks)
	if err != nil {
		return err
	}
	// The long range holds whole pages, however the window is aligned.
	ranges := []nvme.Range{{LBA: a.first + 16, Blocks: someBlocks - 16}, {LBA: a.first + 1, Blocks: 3}}
	if err := s.demand(s.discard(ranges)); err != nil {
		return err
	}
	kept, total := 0, 0
	for _, r := range ranges {
		for i := range nvme.LBA(r.Blocks) {
			same, err := a.acceptDiscarded(r.LBA + i)
			if err != nil {
				return err
			}
			if total++; same {
				kept++
			}
		}
	}
	// What was read must not change, and the blocks must take data again.
	if err := a.verify(); err != nil {
		return err
	}
	if err := a.demandAndVerify(a.write(ranges[0].LBA+8, 1, placement{})); err != nil || kept == 0 {
		return err
	}
	return differs("%d of %d discarded blocks kept their data", kept, total)
}

// takesOneRange asks only where the structure can exist: from NVMe 1.2 on.
func (s *session) takesOneRange() bool {
	if s.bus.ReadRegister(nvme.RegVS) < 0x00010200 {
		return false
	}
	var data [nvme.IdentifyBytes]byte
	completion, err := s.host.Admin(adminCommand(nvme.AdminIdentify, nvme.CNSLimits), &data)
	return err == nil && completion.Status() == nvme.StatusSuccess && nvme.DecodeLimits(&data).DiscardRanges == 1
}

func (s *session) discard(ranges []nvme.Range) nvme.Command {
	clear(s.lists.memory)
	list := s.lists.memory[:0]
	for _, r := range ranges {
		list = nvme.AppendRange(list, r)
	}
	command := s.command(nvme.OpDatasetManagement)
	command.SetRanges(len(ranges))
	command.SetDeallocate(true)
	command.SetPRP1(s.lists.address(0))
	return command
}

// acceptDiscarded reads a discarded block and, if it may read so, expects that from now on.
func (a *area) acceptDiscarded(lba nvme.LBA) (kept bool, err error) {
	got, err := a.read(lba, 1, placement{})
	if err != nil {
		return false, err
	}
	reads := a.geometry.Deallocated
	kept = bytes.Equal(got, a.expected(lba, 1))
	deallocated := all(got, 0) && reads != nvme.DeallocatedOnes || all(got, 0xff) && reads != nvme.DeallocatedZeros
	if !kept && !deallocated {
		return false, fmt.Errorf("discarded LBA %d holds neither its old data nor what DLFEAT %d promises: it starts % x", lba, reads, got[:8])
	}
	copy(a.expected(lba, 1), got)
	return kept, nil
}

// persistence sends a write in a way that makes it durable.
type persistence func(s *session, write nvme.Command) error

func flushed(s *session, write nvme.Command) error {
	if err := s.demand(write); err != nil {
		return err
	}
	return s.demand(s.command(nvme.OpFlush))
}

func forced(s *session, write nvme.Command) error {
	write.SetFUA(true)
	return s.demand(write)
}

func (s *session) checkDurable(persist persistence) error {
	if s.options.PowerCut == nil {
		return skip("there is no way to cut the power")
	}
	return s.checkPersisted(persist, s.options.PowerCut)
}

func (s *session) checkPersisted(persist persistence, cutPower func()) error {
	blocks := s.blocksIn(nvme.PageBytes)
	a, err := s.prepare(blocks)
	if err != nil {
		return err
	}
	if err := persist(s, a.write(a.first, blocks, placement{})); err != nil {
		return err
	}
	if cutPower != nil {
		cutPower()
		if err := s.reset(); err != nil {
			return err
		}
	}
	return a.verifyRead(a.first, blocks, placement{})
}
