package fence

import (
	"encoding/binary"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// The oracle reads raw bytes, and shares no code with the fence.

var le = binary.LittleEndian

func isKnownBit(opcode byte, bit int) bool {
	in := func(firstByte, endByte int) bool { return bit >= 8*firstByte && bit < 8*endByte }
	switch {
	case in(0, 1), in(2, 8):
		return true
	case opcode == 1, opcode == 2:
		return in(24, 50) || bit == 414
	case opcode == 8:
		return in(40, 50) || bit == 414
	}
	return opcode == 9 && (in(24, 32) || in(40, 41) || bit == 354)
}

func isInWindow(lba, blocks uint64) bool {
	past, carry := bits.Add64(lba, blocks, 0)
	return blocks != 0 && carry == 0 && lba >= first && past <= end
}

func isInLists(a uint64) bool { return a >= uint64(lists) && a < uint64(lists)+listPages*4096 }
func isData(a uint64) bool {
	return isInLists(a) || a >= uint64(data) && a < uint64(data)+dataPages*4096
}

func isHarmless(c nvme.Command, listMemory []byte) bool {
	for bit := range 512 {
		if c[bit/8]>>(bit%8)&1 != 0 && !isKnownBit(c[0], bit) {
			return false
		}
	}
	prp1, prp2, lba, blocks := le.Uint64(c[24:]), le.Uint64(c[32:]), le.Uint64(c[40:]), uint64(le.Uint16(c[48:]))+1
	switch {
	case le.Uint32(c[4:]) != 1:
		return false
	case c[0] == 1, c[0] == 2:
		return isInWindow(lba, blocks) && arePagesHarmless(prp1, prp2, blocks*512, listMemory)
	case c[0] == 8:
		return isInWindow(lba, blocks)
	case c[0] == 9:
		size := 16 * (uint64(c[40]) + 1)
		ok := isInLists(prp1) && prp1%8 == 0 && prp1%4096+size <= 4096
		for at := prp1; ok && at < prp1+size; at += 16 {
			entry := listMemory[at-uint64(lists):]
			ok = le.Uint32(entry) == 0 && isInWindow(le.Uint64(entry[8:]), uint64(le.Uint32(entry[4:])))
		}
		return ok
	}
	return c[0] == 0
}

func arePagesHarmless(prp1, prp2, size uint64, listMemory []byte) bool {
	later := (prp1%4096+size+4095)/4096 - 1
	if !isData(prp1) || later <= 1 {
		return isData(prp1) && (later == 0 || isData(prp2) && prp2%4096 == 0)
	}
	for at := prp2; later > 0; {
		if !isInLists(at) || at%8 != 0 {
			return false
		}
		entry := le.Uint64(listMemory[at-uint64(lists):])
		switch {
		case !isData(entry) || entry%4096 != 0:
			return false
		case at%4096 == 4088 && later > 1:
			at = entry
		default:
			at, later = at+8, later-1
		}
	}
	return true
}

// draw makes a command that is nearly legal, and its lists.
func (r *fixture) draw(s *choice.Source) nvme.Command {
	mostly := func(usual nvme.IOVA) nvme.IOVA {
		if !s.OneIn(12) {
			return usual
		}
		return choice.Pick(s, append(queueMemory, lists, data, data+dataPages*nvme.PageBytes, unmapped, 0)...) + choice.Pick[nvme.IOVA](s, 0, 0, 4, 8)
	}
	near := func() nvme.Range {
		lba := choice.Pick[nvme.LBA](s, 0, first, first+100, first+100, first+100, end-24) + nvme.LBA(s.Below(32)) - 8
		return nvme.Range{LBA: lba, Blocks: nvme.Blocks(s.Between(1, 48))}
	}
	const second = lists + nvme.PageBytes
	blocks := near()
	c := ranged(choice.Pick(s, nvme.OpRead, nvme.OpWrite, nvme.OpWriteZeroes), blocks.LBA, blocks.Blocks)
	switch {
	case s.OneIn(10):
		c = command(nvme.OpFlush, 0)
	case s.OneIn(4):
		c = r.discard(choice.Pick(s, lists, lists, second-32, data), []nvme.Range{near(), near(), near()}[:s.Between(1, 3)]...)
	case c.Opcode() != nvme.OpWriteZeroes:
		for i := nvme.IOVA(0); i < 16; i++ {
			r.putPRPs(second-64+8*i, mostly(data))
		}
		r.putPRPs(second-8, mostly(second))
		c.SetPRP1(mostly(data + choice.Pick[nvme.IOVA](s, 0, 512, 4092)))
		c.SetPRP2(mostly(second - 8*nvme.IOVA(s.Below(8))))
	}
	if s.OneIn(4) {
		c[s.Below(64)] ^= 1 << s.Below(8)
	}
	return c
}

func TestTheDriveIsToldOfExactlyTheHarmlessCommands(t *testing.T) {
	const draws = 30_000
	r, source, passed := newFixture(t), choice.Seed(1), 0
	for i := range draws {
		c := r.draw(&source)
		harmless := isHarmless(c, r.memory[lists])
		if r.io(c) != harmless {
			t.Fatalf("draw %d, %x: harmless is %v, and the refusal %v", i, c, harmless, r.meter.FirstRefusal)
		}
		if harmless {
			passed++
		} else {
			r.reset()
		}
	}
	require.InDelta(t, draws/2, passed, draws/4, "both answers must be common")
}
