package devicetest

import (
	"bytes"
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

var resetCases = []testCase{
	{name: "reset-keeps-completed-writes", run: checkReset},
	{name: "reset-under-writes", run: checkResetUnderWrites},
	{name: "reset-ends-dma", run: checkResetEndsDMA},
}

func checkReset(s *session) error {
	a, err := s.prepare(someBlocks)
	if err != nil {
		return err
	}
	if err := s.reset(); err != nil {
		return err
	}
	return a.verify()
}

// checkResetUnderWrites relies on writes of one block, which are always atomic.
func checkResetUnderWrites(s *session) error {
	blocks := nvme.Blocks(s.geometry.Depth)
	a, err := s.prepare(blocks)
	if err != nil {
		return err
	}
	old := slices.Clone(a.expected(a.first, blocks))
	for _, write := range a.queueOfWrites() {
		s.submit(write)
	}
	if err := s.reset(); err != nil {
		return err
	}
	if err := s.expectSilence(); err != nil {
		return err
	}
	for i := range blocks {
		got, err := s.read(a.first+nvme.LBA(i), 1, placement{})
		if err != nil {
			return err
		}
		if bytes.HasPrefix(old[s.bytesIn(i):], got) {
			copy(a.expected(a.first+nvme.LBA(i), 1), got)
		}
	}
	return a.verify()
}

// checkResetEndsDMA checks what lets a host reuse a buffer after a timeout.
func checkResetEndsDMA(s *session) error {
	blocks := nvme.Blocks(s.geometry.Depth)
	a, err := s.prepare(blocks)
	if err != nil {
		return err
	}
	for i := range blocks {
		s.submit(s.transfer(nvme.OpRead, a.first+nvme.LBA(i), 1, placement{dataBytes: s.bytesIn(i)}))
	}
	if err := s.host.Disable(); err != nil {
		return err
	}
	memory := s.data.memory[:s.bytesIn(blocks)]
	fill(memory, canary)
	s.clock.Sleep(quietTime)
	if err := s.reset(); err != nil {
		return err
	}
	if !all(memory, canary) {
		return errors.New("a read changed memory after CSTS.RDY had fallen")
	}
	return nil
}
