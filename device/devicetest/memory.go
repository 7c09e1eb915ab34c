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

func (h *harness) mapMemory() (err error) {
	pages := max(h.bytesIn(h.geometry.MaxTransfer)/nvme.PageBytes, depth) + sparePages
	if h.data, err = h.newBuffer(pages, device.Read|device.Write); err != nil {
		return err
	}
	h.lists, err = h.newBuffer(listPages, device.Read)
	return err
}

func (h *harness) newBuffer(pages int, access device.Access) (buffer, error) {
	b := buffer{memory: device.NewPages(pages), pages: make([]nvme.IOVA, pages)}
	for i := pages - 1; i >= 0; i-- {
		address, err := h.bus.Map(b.memory[i*nvme.PageBytes:][:nvme.PageBytes], access)
		if err != nil {
			return b, fmt.Errorf("devicetest: map a page: %w", err)
		}
		h.mapped = append(h.mapped, address)
		b.pages[i] = nvme.IOVA(address)
	}
	return b, nil
}

func (h *harness) bytesIn(blocks nvme.Blocks) int { return int(blocks) * h.geometry.BlockBytes }

func (h *harness) blocksIn(sizeBytes int) nvme.Blocks {
	return nvme.Blocks(sizeBytes / h.geometry.BlockBytes)
}

// placement is where a transfer lies in the data buffer, and its list in the list buffer.
type placement struct{ dataBytes, listBytes int }

// transfer returns a read or a write with its PRPs, and builds its list if it needs one.
func (h *harness) transfer(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks, at placement) nvme.Command {
	command := h.rangeCommand(opcode, lba, blocks)
	command.SetPRP1(h.data.address(at.dataBytes))
	touched := nvme.PagesTouched(at.dataBytes%nvme.PageBytes, h.bytesIn(blocks))
	switch rest := h.data.pages[at.dataBytes/nvme.PageBytes:][1:touched]; len(rest) {
	case 0:
	case 1:
		command.SetPRP2(rest[0])
	default:
		command.SetPRP2(h.lists.address(at.listBytes))
		h.buildList(at.listBytes, rest)
	}
	return command
}

func (h *harness) buildList(startBytes int, pages []nvme.IOVA) {
	clear(h.lists.memory)
	list := h.lists.memory[:startBytes]
	for i, page := range pages {
		if next := len(list) + nvme.PRPBytes; next%nvme.PageBytes == 0 && i < len(pages)-1 {
			list = nvme.AppendPRP(list, h.lists.address(next))
		}
		list = nvme.AppendPRP(list, page)
	}
}

// read runs one read and returns its data, having checked that it changed no
// memory on either side. The data is valid until the next command.
func (h *harness) read(lba nvme.LBA, blocks nvme.Blocks, at placement) []byte {
	if h.ended() {
		return nil
	}
	end := at.dataBytes + h.bytesIn(blocks)
	around := h.fillWithCanary(end + nvme.PageBytes)
	h.mustSucceed(h.transfer(nvme.OpRead, lba, blocks, at))
	if !all(around[:at.dataBytes], canary) || !all(around[end:], canary) {
		h.breachOf(prpClause, h.latest(), "a read at LBA %d changed memory outside its buffer", lba)
	}
	return around[at.dataBytes:end]
}

// fillWithCanary overwrites the start of the data buffer, and returns that part.
func (h *harness) fillWithCanary(sizeBytes int) []byte {
	if !h.ended() {
		copy(h.data.memory, bytes.Repeat([]byte{canary}, sizeBytes))
	}
	return h.data.memory[:sizeBytes]
}

func all(memory []byte, value byte) bool { return bytes.Count(memory, []byte{value}) == len(memory) }
