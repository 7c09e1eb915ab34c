package devicetest

import (
	"bytes"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	// listPages holds the longest list, wherever in its first page it starts.
	listPages = 4
	// sparePages lets the longest transfer have an offset, one block too many,
	// and a canary page after it.
	sparePages = 3
	canary     = 0xa5
)

// buffer is contiguous to the host but not to the device, so that a device that
// guesses the next page instead of reading its PRP is caught.
type buffer struct {
	memory []byte
	pages  []nvme.IOVA
}

func (b buffer) address(offsetBytes int) nvme.IOVA {
	return b.pages[offsetBytes/nvme.PageBytes] + nvme.IOVA(offsetBytes%nvme.PageBytes)
}

func (s *session) mapMemory() (err error) {
	pages := max(s.bytesIn(s.geometry.MaxTransfer)/nvme.PageBytes, depth) + sparePages
	if s.data, err = s.newBuffer(pages, device.Read|device.Write); err != nil {
		return err
	}
	s.lists, err = s.newBuffer(listPages, device.Read)
	return err
}

func (s *session) newBuffer(pages int, access device.Access) (buffer, error) {
	b := buffer{memory: device.NewPages(pages), pages: make([]nvme.IOVA, pages)}
	for i := pages - 1; i >= 0; i-- {
		address, err := s.bus.Map(b.memory[i*nvme.PageBytes:][:nvme.PageBytes], access)
		if err != nil {
			return b, fmt.Errorf("devicetest: map a page: %w", err)
		}
		s.mapped = append(s.mapped, address)
		b.pages[i] = nvme.IOVA(address)
	}
	return b, nil
}

func (s *session) bytesIn(blocks nvme.Blocks) int { return int(blocks) * s.geometry.BlockBytes }

func (s *session) blocksIn(sizeBytes int) nvme.Blocks {
	return nvme.Blocks(sizeBytes / s.geometry.BlockBytes)
}

// placement is where a transfer lies in the data buffer, and its list in the list buffer.
type placement struct{ dataBytes, listBytes int }

// transfer returns a read or a write with its PRPs, and builds its list if it needs one.
func (s *session) transfer(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks, at placement) nvme.Command {
	command := s.rangeCommand(opcode, lba, blocks)
	command.SetPRP1(s.data.address(at.dataBytes))
	touched := nvme.PagesTouched(at.dataBytes%nvme.PageBytes, s.bytesIn(blocks))
	switch rest := s.data.pages[at.dataBytes/nvme.PageBytes:][1:touched]; len(rest) {
	case 0:
	case 1:
		command.SetPRP2(rest[0])
	default:
		command.SetPRP2(s.lists.address(at.listBytes))
		s.buildList(at.listBytes, rest)
	}
	return command
}

func (s *session) buildList(startBytes int, pages []nvme.IOVA) {
	clear(s.lists.memory)
	list := s.lists.memory[:startBytes]
	for i, page := range pages {
		if next := len(list) + nvme.PRPBytes; next%nvme.PageBytes == 0 && i < len(pages)-1 {
			list = nvme.AppendPRP(list, s.lists.address(next))
		}
		list = nvme.AppendPRP(list, page)
	}
}

// read runs one read and returns its data, having checked that it changed no
// memory on either side. The data is good until the next command.
func (s *session) read(lba nvme.LBA, blocks nvme.Blocks, at placement) ([]byte, error) {
	end := at.dataBytes + s.bytesIn(blocks)
	around := s.data.memory[:end+nvme.PageBytes]
	fill(around, canary)
	if err := s.demand(s.transfer(nvme.OpRead, lba, blocks, at)); err != nil {
		return nil, err
	}
	if !all(around[:at.dataBytes], canary) || !all(around[end:], canary) {
		return nil, fmt.Errorf("a read at LBA %d changed memory outside its buffer", lba)
	}
	return around[at.dataBytes:end], nil
}

func fill(memory []byte, value byte) {
	memory[0] = value
	for filled := 1; filled < len(memory); filled *= 2 {
		copy(memory[filled:], memory[:filled])
	}
}

func all(memory []byte, value byte) bool { return bytes.Count(memory, []byte{value}) == len(memory) }
