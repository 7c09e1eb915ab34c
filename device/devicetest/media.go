package devicetest

import (
	"bytes"

	"github.com/doorbell/doorbell/device/nvme"
)

// someBlocks is the size of the area for cases that need no particular size.
const someBlocks = 48

var mediaCases = []testCase{
	{name: "end-of-window", clause: latestDataClause, run: func(h *harness) { h.checkApart(h.options.Window.end() - 3) }},
	{name: "lba-past-32-bits", clause: writeClause, run: func(h *harness) { h.checkApart(h.options.Window.First + 1<<32) }},
	{name: "write-zeroes", clause: zeroesClause, run: checkZeroes},
	{name: "discard", clause: discardClause, run: checkDiscard},
	{name: "flush", clause: latestDataClause, run: durableWrite{}.check},
	{name: "fua", clause: latestDataClause, run: durableWrite{fua: true}.check},
	{name: "flush-survives-power-cut", clause: flushClause, run: durableWrite{powerCut: true}.check},
	{name: "fua-survives-power-cut", clause: writeClause, run: durableWrite{fua: true, powerCut: true}.check},
}

// checkApart checks that the blocks at start are not the same as those at the start of the window.
func (h *harness) checkApart(start nvme.LBA) {
	near, far := h.prepare(1), h.prepareAt(start, 1)
	near.verify()
	far.verify()
}

func checkZeroes(h *harness) {
	if h.geometry.MaxZeroes == 0 {
		h.skip("the controller lacks Write Zeroes")
	}
	a := h.prepare(someBlocks)
	for _, r := range []nvme.Range{{LBA: a.first, Blocks: 1}, {LBA: a.first + 2, Blocks: min(someBlocks-2, h.geometry.MaxZeroes)}} {
		clear(a.expected(r.LBA, r.Blocks))
		h.mustSucceed(h.rangeCommand(nvme.OpWriteZeroes, r.LBA, r.Blocks))
		a.verify()
	}
}

func checkDiscard(h *harness) {
	if h.geometry.MaxDiscard == 0 {
		h.skip("the controller lacks Dataset Management")
	} else if h.geometry.MaxDiscard < someBlocks || h.takesOneRange() {
		h.skip("it needs a discard of %d blocks in two ranges, which is over the controller's limits", someBlocks)
	}
	a := h.prepare(someBlocks)
	if h.ended() {
		return
	}
	// The long range holds whole pages, however the window is aligned.
	ranges := []nvme.Range{{LBA: a.first + 16, Blocks: someBlocks - 16}, {LBA: a.first + 1, Blocks: 3}}
	h.mustSucceed(h.discard(ranges))
	kept := 0
	for _, r := range ranges {
		for i := range nvme.LBA(r.Blocks) {
			if a.acceptDiscarded(r.LBA + i) {
				kept++
			}
		}
	}
	// What was read must not change, and the blocks must take data again.
	a.verify()
	h.mustSucceed(a.write(ranges[0].LBA+8, 1, placement{}))
	if a.verify(); kept > 0 {
		h.differs("%d of %d discarded blocks kept their data", kept, ranges[0].Blocks+ranges[1].Blocks)
	}
}

// takesOneRange reports whether a discard may have only one range. Controllers before NVMe 1.2 state no such limit.
func (h *harness) takesOneRange() bool {
	if !h.readsWholeCNS() {
		return false
	}
	data, completion := h.identify(nvme.CNSLimits)
	return !h.ended() && completion.Status() == nvme.StatusSuccess && nvme.DecodeLimits(&data).DiscardRanges == 1
}

func (h *harness) discard(ranges []nvme.Range) nvme.Command {
	clear(h.lists.memory)
	list := h.lists.memory[:0]
	for _, r := range ranges {
		list = nvme.AppendRange(list, r)
	}
	command := h.command(nvme.OpDatasetManagement)
	command.SetRanges(len(ranges))
	command.SetDeallocate(true)
	command.SetPRP1(h.lists.address(0))
	return command
}

// acceptDiscarded reads a discarded block. If NVMe allows what it holds, that is expected from now on.
func (a *area) acceptDiscarded(lba nvme.LBA) (kept bool) {
	got, reads := a.read(lba, 1, placement{}), a.geometry.Deallocated
	kept = bytes.Equal(got, a.expected(lba, 1))
	deallocated := all(got, 0) && reads != nvme.DeallocatedOnes || all(got, 0xff) && reads != nvme.DeallocatedZeros
	if !a.ended() && !kept && !deallocated {
		a.breach(a.historyOf(lba), "discarded LBA %d holds neither its old data nor what DLFEAT %d promises: it starts % x", lba, reads, got[:8])
	}
	copy(a.expected(lba, 1), got)
	return kept
}

// durableWrite is a write that is made durable by FUA or else by a flush, and then read back.
type durableWrite struct{ fua, powerCut bool }

func (d durableWrite) check(h *harness) {
	if d.powerCut && h.options.PowerCut == nil {
		h.skip("there is no way to cut the power")
	}
	blocks := h.blocksIn(nvme.PageBytes)
	a := h.prepare(blocks)
	write := a.write(a.first, blocks, placement{})
	write.SetFUA(d.fua)
	if h.mustSucceed(write); !d.fua {
		h.mustSucceed(h.command(nvme.OpFlush))
	}
	if d.powerCut && !h.ended() {
		h.options.PowerCut()
		h.resetStep()
	}
	a.compare(a.first, a.read(a.first, blocks, placement{}))
}
