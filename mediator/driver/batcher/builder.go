package batcher

import (
	"encoding/binary"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// builder makes commands dword by dword, as the NVMe tables lay them out.
type builder struct {
	geometry driver.Hello
	depth    int
	// lists holds every slot's list pages, the same number for each.
	lists []nvme.IOVA
	built driver.Proposal
}

func newBuilder(hello *driver.Hello) builder {
	b := builder{geometry: *hello, depth: len(hello.ListPages), lists: slices.Concat(hello.ListPages...)}
	b.geometry.ListPages = nil
	return b
}

func (b *builder) listPage(slot driver.Slot, page int) uint64 {
	return uint64(b.lists[int(slot)*len(b.lists)/b.depth+page])
}

func (b *builder) build(r *driver.Dispatch, o *driver.Observation, slot driver.Slot) *driver.Proposal {
	b.built = driver.Proposal{Request: r.Request, Token: o.Token, Side: b.built.Side[:0]}
	c := &b.built.Command
	first, count := uint64(r.LBA)+uint64(o.Done), uint64(min(r.Blocks-o.Done, b.geometry.Limit(r.Op)))
	opcode := opcodeFor(r.Op, count)
	c.SetDword(0, uint32(slot)<<16|uint32(opcode))
	c.SetDword(1, uint32(b.geometry.Namespace))
	switch opcode {
	case nvme.OpDatasetManagement:
		c.SetQword(6, b.listPage(slot, 0))
		c.SetDword(10, b.ranges(first, count)-1)
		c.SetDword(11, nvme.DeallocateBit)
	case nvme.OpRead, nvme.OpWrite:
		c.SetQword(6, uint64(o.Pages[0])+uint64(o.OffsetBytes))
		c.SetQword(8, b.secondPointer(o, int(count)*b.geometry.BlockBytes, slot))
		fallthrough
	case nvme.OpWriteZeroes:
		c.SetQword(10, first)
		c.SetDword(12, uint32(count-1))
	}
	return &b.built
}

func opcodeFor(op driver.Op, blocksLeft uint64) nvme.Opcode {
	switch {
	case blocksLeft == 0:
		return nvme.OpFlush
	case op == driver.Read:
		return nvme.OpRead
	case op == driver.Write:
		return nvme.OpWrite
	case op == driver.WriteZeroes:
		return nvme.OpWriteZeroes
	}
	return nvme.OpDatasetManagement
}

// secondPointer returns PRP2, and builds the list if it points to one.
func (b *builder) secondPointer(o *driver.Observation, lengthBytes int, slot driver.Slot) uint64 {
	leftBytes := lengthBytes - (nvme.PageBytes - o.OffsetBytes)
	if leftBytes <= 0 {
		return 0
	}
	if leftBytes <= nvme.PageBytes {
		return uint64(o.Pages[1])
	}
	for place, page := 1, 1; leftBytes > 0; place++ {
		if place%nvme.PRPsPerPage == 0 && leftBytes > nvme.PageBytes {
			b.put(b.listPage(slot, place/nvme.PRPsPerPage))
			continue
		}
		b.put(uint64(o.Pages[page]))
		page, leftBytes = page+1, leftBytes-nvme.PageBytes
	}
	return b.listPage(slot, 0)
}

// ranges lists the odd part first and full ranges after it, and counts them.
func (b *builder) ranges(first, count uint64) (listed uint32) {
	const full = uint64(nvme.MaxRangeBlocks)
	for ; count > 0; listed++ {
		length := (count-1)%full + 1
		b.put(length << 32)
		b.put(first)
		first, count = first+length, count-length
	}
	return listed
}

func (b *builder) put(v uint64) { b.built.Side = binary.LittleEndian.AppendUint64(b.built.Side, v) }
