package devicetest

import (
	"bytes"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

var resetCases = []testCase{
	{name: "reset-keeps-completed-writes", clause: enableClause, run: checkReset},
	{name: "reset-under-writes", clause: latestDataClause, run: checkResetUnderWrites},
	{name: "reset-ends-dma", clause: resetClause, run: checkResetEndsDMA},
}

func checkReset(h *harness) {
	a := h.prepare(someBlocks)
	h.resetStep()
	a.verify()
}

// checkResetUnderWrites relies on writes of one block, which are always atomic: each block must be old or new.
func checkResetUnderWrites(h *harness) {
	blocks := nvme.Blocks(h.geometry.Depth)
	a := h.prepare(blocks)
	if h.ended() {
		return
	}
	old := slices.Clone(a.expected(a.first, blocks))
	for _, write := range a.queueOfWrites() {
		h.submit(write)
	}
	h.resetStep()
	h.expectNoCompletion()
	for i := range blocks {
		if got := h.read(a.first+nvme.LBA(i), 1, placement{}); bytes.HasPrefix(old[h.bytesIn(i):], got) {
			copy(a.expected(a.first+nvme.LBA(i), 1), got)
		}
	}
	a.verify()
}

// checkResetEndsDMA checks the guarantee that lets a host reuse a buffer after a timeout.
func checkResetEndsDMA(h *harness) {
	blocks := nvme.Blocks(h.geometry.Depth)
	a := h.prepare(blocks)
	if h.ended() {
		return
	}
	var reads []*Exchange
	for i := range blocks {
		reads = append(reads, h.submit(h.transfer(nvme.OpRead, a.first+nvme.LBA(i), 1, placement{dataBytes: h.bytesIn(i)})))
	}
	h.expectReset(h.host.Disable())
	memory := h.fillWithCanary(h.bytesIn(blocks))
	h.clock.Sleep(quietTime)
	h.resetStep()
	if i := slices.IndexFunc(memory, func(b byte) bool { return b != canary }); i >= 0 {
		h.breach(reads[h.blocksIn(i):][:1], "a read changed memory after CSTS.RDY had fallen")
	}
}
