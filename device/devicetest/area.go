package devicetest

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// area is the blocks that one case works on, with a guard block on each side,
// and what all of them should hold. It is written and read back a page at a
// time, so that a flaw in a harder kind of transfer cannot cancel itself out.
type area struct {
	*session
	// first is the block after the lower guard.
	first nvme.LBA
	want  []byte
}

// prepare sets up an area at the start of the window.
func (s *session) prepare(blocks nvme.Blocks) (*area, error) {
	return s.prepareAt(s.options.Window.First, blocks)
}

// prepareAt fills an area, whose lower guard is at start, with fresh data.
func (s *session) prepareAt(start nvme.LBA, blocks nvme.Blocks) (*area, error) {
	total := blocks + 2
	if start+nvme.LBA(total) > s.options.Window.end() {
		return nil, skip("it needs a window of %d blocks", nvme.Blocks(start-s.options.Window.First)+total)
	}
	a := &area{session: s, first: start + 1, want: make([]byte, s.bytesIn(total))}
	return a, a.eachPage(func(lba nvme.LBA, blocks nvme.Blocks) error {
		return s.demand(a.write(lba, blocks, placement{}))
	})
}

func (a *area) eachPage(do func(nvme.LBA, nvme.Blocks) error) error {
	for done := 0; done < len(a.want); done += nvme.PageBytes {
		blocks := a.blocksIn(min(nvme.PageBytes, len(a.want)-done))
		if err := do(a.first-1+nvme.LBA(a.blocksIn(done)), blocks); err != nil {
			return err
		}
	}
	return nil
}

// expected returns what the blocks should hold, for the caller to read or change.
func (a *area) expected(lba nvme.LBA, blocks nvme.Blocks) []byte {
	return a.want[a.bytesIn(nvme.Blocks(lba+1-a.first)):][:a.bytesIn(blocks)]
}

// write returns a command that writes fresh data, and from now on expects that data.
func (a *area) write(lba nvme.LBA, blocks nvme.Blocks, at placement) nvme.Command {
	for i := range nvme.LBA(blocks) {
		a.stamp(a.expected(lba+i, 1))
	}
	copy(a.data.memory[at.dataBytes:], a.expected(lba, blocks))
	return a.transfer(nvme.OpWrite, lba, blocks, at)
}

// stamp fills a block with words that occur nowhere else in the run.
func (s *session) stamp(block []byte) {
	s.stamps++
	for i := 0; i < len(block); i += 8 {
		const anyOdd = 0x9e3779b97f4a7c15
		binary.LittleEndian.PutUint64(block[i:], (s.stamps<<16|uint64(i))*anyOdd)
	}
}

// verify reads back the whole area.
func (a *area) verify() error {
	return a.eachPage(func(lba nvme.LBA, blocks nvme.Blocks) error { return a.verifyRead(lba, blocks, placement{}) })
}

// demandAndVerify runs a command whose effect is expected already.
func (a *area) demandAndVerify(command nvme.Command) error {
	if err := a.demand(command); err != nil {
		return err
	}
	return a.verify()
}

func (a *area) verifyRead(lba nvme.LBA, blocks nvme.Blocks, at placement) error {
	got, err := a.read(lba, blocks, at)
	if err != nil {
		return err
	}
	return a.compare(lba, got)
}

func (a *area) compare(lba nvme.LBA, got []byte) error {
	want := a.expected(lba, a.blocksIn(len(got)))
	if bytes.Equal(got, want) {
		return nil
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	return fmt.Errorf("byte %d of LBA %d reads as %#02x, not %#02x",
		i%a.geometry.BlockBytes, lba+nvme.LBA(a.blocksIn(i)), got[i], want[i])
}
