package devicetest

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// laps is how often a case goes round a ring: enough to see each phase again.
const laps = 3

var queueCases = []testCase{
	{name: "registers", run: checkRegisters},
	{name: "mappings", run: checkMappings},
	{name: "admin-wrap-around", run: checkAdminRing},
	{name: "wrap-around", run: checkRing},
	{name: "full-queue", run: checkFullQueue},
}

func checkRegisters(s *session) error {
	const configured = nvme.CCEntrySizes | nvme.CCEnable
	if version := s.bus.ReadRegister(nvme.RegVS); version>>16 == 0 || version>>16 == 0xffff {
		return fmt.Errorf("VS reads as %#x, which is no version of NVMe", version)
	}
	if cc := s.bus.ReadRegister(nvme.RegCC); cc != configured {
		return fmt.Errorf("CC reads as %#x after %#x was written", cc, configured)
	}
	if status := s.bus.ReadRegister(nvme.RegCSTS); status&(nvme.CSTSReady|nvme.CSTSFatal) != nvme.CSTSReady {
		return fmt.Errorf("CSTS reads as %#x in a running controller", status)
	}
	return nil
}

// checkMappings holds the Bus to its own contract: one mapping of several pages
// lies at consecutive addresses, and can be taken back.
func checkMappings(s *session) error {
	blocks := s.blocksIn(2 * nvme.PageBytes)
	a, err := s.prepare(blocks)
	if err != nil {
		return err
	}
	memory := device.NewPages(2)
	address, err := s.bus.Map(memory, device.Write)
	if err != nil {
		return fmt.Errorf("map two pages: %w", err)
	}
	// It stays listed until the read is known to be over.
	s.mapped = append(s.mapped, address)
	if address == 0 || address%device.PageBytes != 0 {
		return fmt.Errorf("a mapping starts at %#x", address)
	}
	read := s.rangeCommand(nvme.OpRead, a.first, blocks)
	read.SetPRP1(nvme.IOVA(address))
	read.SetPRP2(nvme.IOVA(address) + nvme.PageBytes)
	if err := s.demand(read); err != nil {
		return err
	}
	s.mapped = s.mapped[:len(s.mapped)-1]
	return errors.Join(a.compare(a.first, memory), s.bus.Unmap(address))
}

func checkAdminRing(s *session) error {
	entries := int(s.bus.ReadRegister(nvme.RegAQA)&0xfff) + 1
	for range laps * entries {
		info, err := s.identifyController()
		if err != nil {
			return err
		}
		if info.Serial != s.geometry.Serial {
			return fmt.Errorf("the serial number was %q, and is now %q", s.geometry.Serial, info.Serial)
		}
	}
	return nil
}

func (s *session) identifyController() (nvme.ControllerInfo, error) {
	var data [nvme.IdentifyBytes]byte
	completion, err := s.host.Admin(adminCommand(nvme.AdminIdentify, nvme.CNSController), &data)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		err = fmt.Errorf("a legal Identify failed with %v", completion.Status())
	}
	return nvme.DecodeController(&data), err
}

func adminCommand(opcode nvme.Opcode, dword10 uint32) (command nvme.Command) {
	command.SetOpcode(opcode)
	command.SetDword(10, dword10)
	return command
}

func checkRing(s *session) error {
	entries := s.geometry.Depth + 1
	for range laps * entries {
		read := s.transfer(nvme.OpRead, s.options.Window.First, 1, placement{})
		completion, err := s.exchange(read)
		if err != nil {
			return err
		}
		if completion.Status() != nvme.StatusSuccess {
			return legalFailure(&read, completion.Status())
		}
		if head := int(completion.SQHead()); head != s.submitted%entries {
			return fmt.Errorf("the queue's head is reported as %d when all before %d has completed", head, s.submitted%entries)
		}
	}
	return nil
}

func checkFullQueue(s *session) error {
	a, err := s.prepare(nvme.Blocks(s.geometry.Depth))
	for lap := 0; lap < laps && err == nil; lap++ {
		err = a.fillQueueTwice()
	}
	return err
}

// fillQueueTwice writes a block with every entry, then reads it with every entry.
func (a *area) fillQueueTwice() error {
	writes := a.queueOfWrites()
	if err := a.demandAll(writes); err != nil {
		return err
	}
	got := a.data.memory[:a.bytesIn(nvme.Blocks(len(writes)))]
	fill(got, canary)
	reads := writes
	for i := range reads {
		reads[i].SetOpcode(nvme.OpRead)
	}
	if err := a.demandAll(reads); err != nil {
		return err
	}
	return a.compare(a.first, got)
}

// queueOfWrites returns as many one-block writes as the queue holds.
func (a *area) queueOfWrites() (writes []nvme.Command) {
	for i := range nvme.Blocks(a.geometry.Depth) {
		writes = append(writes, a.write(a.first+nvme.LBA(i), 1, placement{dataBytes: a.bytesIn(i)}))
	}
	return writes
}
