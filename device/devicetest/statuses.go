package devicetest

import (
	"math"

	"github.com/doorbell/doorbell/device/nvme"
)

// None of these commands writes, so a device that wrongly obeys one loses nothing.
var statusCases = []testCase{
	{name: "status-bad-opcode", illegal: true, clause: statusClause, run: checkBadOpcode},
	{name: "status-bad-namespace", illegal: true, clause: submissionClause, run: checkBadNamespace},
	{name: "status-past-the-end", illegal: true, clause: rangeClause, run: checkPastTheEnd},
	{name: "status-lba-overflow", illegal: true, clause: rangeClause, run: checkOverflow},
	{name: "status-too-long", illegal: true, clause: controllerClause, run: checkTooLong},
	{name: "status-prp-offset", illegal: true, clause: prpClause, run: checkPRPOffset},
	{name: "status-bad-identify", illegal: true, clause: identifyClause, run: checkBadIdentify},
}

// expectFailure allows a status other than the usual one: where several errors
// apply, NVMe lets the controller choose.
func (h *harness) expectFailure(completion nvme.Completion, usual nvme.Status) {
	if status := completion.Status(); status == nvme.StatusSuccess {
		h.breach(h.latest(), "the command succeeded; it must fail, usually with %v", usual)
	} else if status != usual {
		h.differs("it failed with %v, not the usual %v", status, usual)
	}
}

func (h *harness) mustFail(command nvme.Command, usual nvme.Status) {
	h.expectFailure(h.exchange(command), usual)
}

func checkBadOpcode(h *harness) {
	// This one is not assigned, not a vendor's, and by its low bits moves no data.
	const reserved = 0x7c
	h.mustFail(h.rangeCommand(reserved, h.options.Window.First, 1), nvme.StatusInvalidOpcode)
}

func checkBadNamespace(h *harness) {
	read := h.transfer(nvme.OpRead, h.options.Window.First, 1, placement{})
	read.SetNamespace(0)
	h.mustFail(read, nvme.StatusInvalidNamespace)
}

func checkPastTheEnd(h *harness) {
	h.mustFail(h.transfer(nvme.OpRead, nvme.LBA(h.geometry.Capacity), 1, placement{}), nvme.StatusLBARange)
}

func checkOverflow(h *harness) {
	h.mustFail(h.transfer(nvme.OpRead, math.MaxUint64, 1, placement{}), nvme.StatusLBARange)
}

func checkTooLong(h *harness) {
	info, blocks := h.identifyController(), h.geometry.MaxTransfer+1
	if h.blocksIn(nvme.PageBytes)<<info.TransferShift != h.geometry.MaxTransfer {
		h.skip("the controller takes more than the adapter's limit of %d blocks", h.geometry.MaxTransfer)
	}
	if blocks > h.options.Window.Blocks {
		h.skip("it needs a window of %d blocks", blocks)
	}
	if !h.ended() {
		h.mustFail(h.transfer(nvme.OpRead, h.options.Window.First, blocks, placement{}), nvme.StatusInvalidField)
	}
}

func checkPRPOffset(h *harness) {
	// The second page's part is short enough to fit that page even at the offset.
	read := h.transfer(nvme.OpRead, h.options.Window.First, 1, placement{dataBytes: nvme.PageBytes - 256})
	read.SetPRP2(read.PRP2() + 8)
	completion := h.exchange(read)
	if completion.Status() == nvme.StatusSuccess {
		h.differs("an offset in PRP2 went unnoticed")
	}
	h.expectFailure(completion, nvme.StatusPRPOffset)
}

func checkBadIdentify(h *harness) {
	const reservedCNS = 0xff
	if !h.readsWholeCNS() {
		h.skip("before NVMe 1.2, the answer to an unknown CNS is undefined")
	}
	_, completion := h.identify(reservedCNS)
	h.expectFailure(completion, nvme.StatusInvalidField)
}
