package devicetest

import (
	"strings"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// laps is how often a case goes round a ring: enough to see each phase again.
const laps = 3

var queueCases = []testCase{
	{name: "registers", clause: registersClause, run: checkRegisters},
	{name: "mappings", clause: prpClause, run: checkMappings},
	{name: "admin-wrap-around", clause: phaseClause, run: checkAdminRing},
	{name: "wrap-around", clause: completionClause, run: checkRing},
	{name: "full-queue", clause: latestDataClause, run: checkFullQueue},
}

func checkRegisters(h *harness) {
	const configured = nvme.CCEntrySizes | nvme.CCEnable
	if version := h.bus.ReadRegister(nvme.RegVS); version>>16 == 0 || version>>16 == 0xffff {
		h.breach(nil, "VS reads as %#x, which is no version of NVMe", version)
	}
	if cc := h.bus.ReadRegister(nvme.RegCC); cc != configured {
		h.breach(nil, "CC reads as %#x after %#x was written", cc, configured)
	}
	if status := h.bus.ReadRegister(nvme.RegCSTS); status&(nvme.CSTSReady|nvme.CSTSFatal) != nvme.CSTSReady {
		h.breach(nil, "CSTS reads as %#x in a running controller", status)
	}
}

// checkMappings holds the Bus to its own contract: one mapping of several pages
// lies at consecutive addresses, and can be unmapped.
func checkMappings(h *harness) {
	blocks, memory := h.blocksIn(2*nvme.PageBytes), device.NewPages(2)
	a := h.prepare(blocks)
	if h.ended() {
		return
	}
	address, err := h.bus.Map(memory, device.Write)
	if err != nil {
		h.breachOf(Clause{}, nil, "map two pages: %v", err)
		return
	}
	if address == 0 || address%device.PageBytes != 0 {
		h.breachOf(Clause{}, nil, "a mapping starts at %#x", address)
	}
	read := h.rangeCommand(nvme.OpRead, a.first, blocks)
	read.SetPRP1(nvme.IOVA(address))
	read.SetPRP2(nvme.IOVA(address) + nvme.PageBytes)
	if h.mustSucceed(read); h.ended() {
		// The read may still be running, so the memory stays mapped until the suite ends.
		h.mapped = append(h.mapped, address)
		return
	}
	a.compare(a.first, memory)
	if err := h.bus.Unmap(address); err != nil {
		h.breachOf(Clause{}, nil, "")
		h.result.Detail = strings.TrimSpace(h.result.Detail + "\n" + err.Error())
	}
}

func checkAdminRing(h *harness) {
	entries := int(h.bus.ReadRegister(nvme.RegAQA)&0xfff) + 1
	for i := 0; i < laps*entries && !h.ended(); i++ {
		if info := h.identifyController(); info.Serial != h.geometry.Serial {
			h.breachOf(controllerClause, h.latest(), "the serial number was %q, and is now %q", h.geometry.Serial, info.Serial)
		}
	}
}

func checkRing(h *harness) {
	entries := h.geometry.Depth + 1
	for range laps * entries {
		completion := h.mustSucceed(h.transfer(nvme.OpRead, h.options.Window.First, 1, placement{}))
		if head := int(completion.SQHead()); head != h.submitted%entries {
			h.breach(h.latest(), "the queue's head is reported as %d when all before %d has completed", head, h.submitted%entries)
		}
	}
}

// checkFullQueue writes a block with every entry of the queue, and then reads them back with every entry.
func checkFullQueue(h *harness) {
	blocks := nvme.Blocks(h.geometry.Depth)
	a := h.prepare(blocks)
	for range laps {
		commands := a.queueOfWrites()
		h.allMustSucceed(commands)
		got := h.fillWithCanary(h.bytesIn(blocks))
		for i := range commands {
			commands[i].SetOpcode(nvme.OpRead)
		}
		h.allMustSucceed(commands)
		a.compare(a.first, got)
	}
}

// queueOfWrites returns as many one-block writes as the queue holds.
func (a *area) queueOfWrites() (writes []nvme.Command) {
	for i := range nvme.Blocks(a.geometry.Depth) {
		writes = append(writes, a.write(a.first+nvme.LBA(i), 1, placement{dataBytes: a.bytesIn(i)}))
	}
	return writes
}
