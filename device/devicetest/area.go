package devicetest

import (
	"bytes"
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
)

// area is the blocks that one case works on, with a guard block on each side,
// and what all of them should hold. It is written and read back a page at a
// time, so that a flaw in a harder kind of transfer cannot cancel itself out.
type area struct {
	*harness
	// first is the block after the lower guard.
	first nvme.LBA
	want  []byte
}

// prepare sets up an area at the start of the window.
func (h *harness) prepare(blocks nvme.Blocks) *area {
	return h.prepareAt(h.options.Window.First, blocks)
}

// prepareAt fills an area, whose lower guard is at start, with fresh data.
func (h *harness) prepareAt(start nvme.LBA, blocks nvme.Blocks) *area {
	total := blocks + 2
	if start+nvme.LBA(total) > h.options.Window.end() {
		h.skip("it needs a window of %d blocks", nvme.Blocks(start-h.options.Window.First)+total)
	}
	a := &area{harness: h, first: start + 1, want: make([]byte, h.bytesIn(total))}
	a.eachPage(func(lba nvme.LBA, blocks nvme.Blocks) { h.mustSucceed(a.write(lba, blocks, placement{})) })
	return a
}

func (a *area) eachPage(do func(nvme.LBA, nvme.Blocks)) {
	for done := 0; done < len(a.want); done += nvme.PageBytes {
		do(a.first-1+nvme.LBA(a.blocksIn(done)), a.blocksIn(min(nvme.PageBytes, len(a.want)-done)))
	}
}

// expected returns what the blocks should hold, for the caller to read or change.
func (a *area) expected(lba nvme.LBA, blocks nvme.Blocks) []byte {
	return a.want[a.bytesIn(nvme.Blocks(lba+1-a.first)):][:a.bytesIn(blocks)]
}

// write returns a command that writes fresh data, and from now on expects that data.
func (a *area) write(lba nvme.LBA, blocks nvme.Blocks, at placement) nvme.Command {
	if a.ended() {
		return nvme.Command{}
	}
	for i := range nvme.LBA(blocks) {
		a.stamp(a.expected(lba+i, 1))
	}
	copy(a.data.memory[at.dataBytes:], a.expected(lba, blocks))
	return a.transfer(nvme.OpWrite, lba, blocks, at)
}

// stamp fills a block with words that occur nowhere else in the run.
func (h *harness) stamp(block []byte) {
	h.stamps++
	for i := 0; i < len(block); i += 8 {
		const anyOdd = 0x9e3779b97f4a7c15
		binary.LittleEndian.PutUint64(block[i:], (h.stamps<<16|uint64(i))*anyOdd)
	}
}

// verify reads back the whole area.
func (a *area) verify() {
	a.eachPage(func(lba nvme.LBA, blocks nvme.Blocks) { a.compare(lba, a.read(lba, blocks, placement{})) })
}

// compare checks data that was read from lba on.
func (a *area) compare(lba nvme.LBA, got []byte) {
	want := a.expected(lba, a.blocksIn(len(got)))
	if bytes.Equal(got, want) {
		return
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	wrong := lba + nvme.LBA(a.blocksIn(i))
	a.breach(a.historyOf(wrong), "byte %d of LBA %d reads as %#02x, not %#02x", i%a.geometry.BlockBytes, wrong, got[i], want[i])
}
