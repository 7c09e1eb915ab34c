package devicetest

import (
	"errors"
	"math"

	"github.com/doorbell/doorbell/device/nvme"
)

// None of these commands writes, so a device that wrongly obeys one loses nothing.
var statusCases = []testCase{
	{name: "status-bad-opcode", illegal: true, run: checkBadOpcode},
	{name: "status-bad-namespace", illegal: true, run: checkBadNamespace},
	{name: "status-past-the-end", illegal: true, run: checkPastTheEnd},
	{name: "status-lba-overflow", illegal: true, run: checkOverflow},
	{name: "status-too-long", illegal: true, run: checkTooLong},
	{name: "status-prp-offset", illegal: true, run: checkPRPOffset},
	{name: "status-bad-identify", illegal: true, run: checkBadIdentify},
}

// judgeRefusal allows a status other than the usual one: where several errors
// apply, NVMe lets the controller choose.
func judgeRefusal(completion nvme.Completion, err error, usual nvme.Status) error {
	switch status := completion.Status(); {
	case err != nil || status == usual:
		return err
	case status == nvme.StatusSuccess:
		return errors.New("the command succeeded; it must fail, usually with " + usual.String())
	default:
		return differs("it failed with %v, not the usual %v", status, usual)
	}
}

func (s *session) expectRefusal(command nvme.Command, usual nvme.Status) error {
	completion, err := s.exchange(command)
	return judgeRefusal(completion, err, usual)
}

func checkBadOpcode(s *session) error {
	// This one is not assigned, not a vendor's, and by its low bits moves no data.
	const reserved = 0x7c
	return s.expectRefusal(s.rangeCommand(reserved, s.options.Window.First, 1), nvme.StatusInvalidOpcode)
}

func checkBadNamespace(s *session) error {
	read := s.transfer(nvme.OpRead, s.options.Window.First, 1, placement{})
	read.SetNamespace(0)
	return s.expectRefusal(read, nvme.StatusInvalidNamespace)
}

func checkPastTheEnd(s *session) error {
	return s.expectRefusal(s.transfer(nvme.OpRead, nvme.LBA(s.geometry.Capacity), 1, placement{}), nvme.StatusLBARange)
}

func checkOverflow(s *session) error {
	return s.expectRefusal(s.transfer(nvme.OpRead, math.MaxUint64, 1, placement{}), nvme.StatusLBARange)
}

func checkTooLong(s *session) error {
	info, err := s.identifyController()
	if err != nil {
		return err
	}
	blocks := s.geometry.MaxTransfer + 1
	if s.blocksIn(nvme.PageBytes)<<info.TransferShift != s.geometry.MaxTransfer {
		return skip("the controller takes more than the adapter's limit of %d blocks", s.geometry.MaxTransfer)
	}
	if blocks > s.options.Window.Blocks {
		return skip("it needs a window of %d blocks", blocks)
	}
	return s.expectRefusal(s.transfer(nvme.OpRead, s.options.Window.First, blocks, placement{}), nvme.StatusInvalidField)
}

func checkPRPOffset(s *session) error {
	// The second page's part is short enough to fit that page even at the offset.
	read := s.transfer(nvme.OpRead, s.options.Window.First, 1, placement{dataBytes: nvme.PageBytes - 256})
	read.SetPRP2(read.PRP2() + 8)
	completion, err := s.exchange(read)
	if err == nil && completion.Status() == nvme.StatusSuccess {
		return differs("an offset in PRP2 went unnoticed")
	}
	return judgeRefusal(completion, err, nvme.StatusPRPOffset)
}

func checkBadIdentify(s *session) error {
	const reservedCNS = 0xff
	var data [nvme.IdentifyBytes]byte
	completion, err := s.host.Admin(adminCommand(nvme.AdminIdentify, reservedCNS), &data)
	return judgeRefusal(completion, err, nvme.StatusInvalidField)
}
