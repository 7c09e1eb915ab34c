package mediator_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// scattered cuts memory into segments of one to three pages, each mapped apart.
func scattered(memory []byte) (segments [][]byte) {
	for len(memory) > 0 {
		size := min(len(memory), (1+len(segments)%3)*device.PageBytes)
		segments, memory = append(segments, memory[:size]), memory[size:]
	}
	return segments
}

func TestEveryShapeOfPRPsMovesTheRightBytes(t *testing.T) {
	const mostPages = 1025
	source, target := device.NewPages(mostPages), device.NewPages(mostPages)
	rand.NewChaCha8([32]byte{1}).Read(source)

	// Entries count the chain pointers, which come at 514 and 1,025 pages.
	for _, c := range []struct{ pages, offsetBytes, entries int }{
		{1, 0, 0}, {2, 0, 0}, {2, 4, 0}, {3, 0, 2}, {3, 4092, 2},
		{512, 0, 511}, {513, 0, 512}, {513, 512, 512}, {514, 0, 514}, {514, 4, 514}, {515, 0, 515},
		{1023, 0, 1023}, {1024, 0, 1024}, {1024, 2048, 1024}, {1025, 4, 1026}, {1025, 4092, 1026},
	} {
		t.Run(fmt.Sprintf("%d pages at offset %d", c.pages, c.offsetBytes), func(t *testing.T) {
			m := newMediatorOn(t, model.Config{MaxTransferPages: 1024, BlockBytes: 4096}, withLimits(mediator.Limits{Depth: 2}))
			blocks := nvme.Blocks(c.pages - min(c.offsetBytes, 1))
			move := func(op driver.Op, memory []byte) []byte {
				buffer := mediator.Buffer{Segments: scattered(memory), OffsetBytes: c.offsetBytes}
				req := m.submit(mediator.Request{Op: op, LBA: 7, Blocks: blocks, Buffer: buffer})
				p := m.draftIn(req, 1)
				require.Len(t, p.Side, c.entries*nvme.PRPBytes)
				m.succeed(m.accept(p))
				m.requireEnd(req, mediator.OK, blocks)
				return memory[c.offsetBytes:][:blocks*4096]
			}
			clear(target)
			written := move(driver.Write, source)
			require.True(t, bytes.Equal(written, m.media(7, blocks)))
			require.True(t, bytes.Equal(written, move(driver.Read, target)))
		})
	}
}

// The simulator's buffers are too small for a block's or a page's index to outgrow 16 bits.
func TestEachPieceOfAHugeBufferNamesItsOwnPages(t *testing.T) {
	const pieces, piecePages = 65, 1024
	m := newMediatorOn(t, model.Config{MaxTransferPages: piecePages}, mediator.Config{})
	req := m.submit(newRequest(driver.Read, 0, pieces*piecePages*device.PageBytes/blockBytes))
	for piece := range pieces {
		sent := m.start(req)
		require.Same(t, &req.Buffer.Segments[0][piece*piecePages*device.PageBytes], &m.bus.at(sent.PRP1())[0], "piece %d", piece)
		m.succeed(sent)
	}
	m.requireEnd(req, mediator.OK, req.Blocks)
}

func TestAWrongChainIsRefused(t *testing.T) {
	m := newMediatorOn(t, model.Config{MaxTransferPages: 1024}, withLimits(mediator.Limits{Depth: 2, ProposalBudget: 32}))
	lists := m.hello.ListPages
	const lastEntry = (nvme.PRPsPerPage - 1) * nvme.PRPBytes

	longest := write(0, 1025*8)
	longest.Blocks, longest.Buffer.OffsetBytes = 1024*8, 4
	req := m.submit(longest)
	for _, entry := range []int{0, 510, 511, 512, 1022, 1023, 1024, 1025} {
		p := m.draft(req)
		want := nvme.PRPAt(p.Side, entry)
		copy(p.Side[entry*nvme.PRPBytes:], nvme.AppendPRP(nil, lists[1][1]))
		verdict := m.refuse(p, driver.Mismatch)
		require.Equal(t, []uint64{uint64(want), uint64(lists[1][1])}, []uint64{verdict.Want, verdict.Got}, "entry %d", entry)
	}

	full := m.draft(m.submit(write(0, 513*8)))
	full.Side = slices.Insert(full.Side, lastEntry, nvme.AppendPRP(nil, lists[0][1])...)
	m.refuse(full, driver.Mismatch) // a chain to one entry that would have fitted

	unchained := m.draft(m.submit(write(0, 514*8)))
	unchained.Side = slices.Delete(unchained.Side, lastEntry, lastEntry+nvme.PRPBytes)
	m.refuse(unchained, driver.Mismatch)
}

func TestAnotherRequestsBufferIsRefused(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	mine, other := m.draft(m.submit(write(100, 8))), m.draft(m.submit(write(100, 8)))
	mine.Command.SetPRP1(other.Command.PRP1())
	require.Equal(t, "dma", m.refuse(mine, driver.Mismatch).Field)
}

func TestAGrantIsOnlyThePagesAndTheDirectionNeeded(t *testing.T) {
	for op, access := range map[driver.Op]device.Access{driver.Read: device.Write, driver.Write: device.Read} {
		m := newMediator(t, mediator.Config{})
		request := newRequest(op, 100, 32)
		request.Blocks = 9
		req := m.submit(request)
		address := m.observe(req).Pages[0]
		granted := m.bus.mapped[device.IOVA(address)]
		require.Equal(t, access, granted.access)
		require.Len(t, granted.memory, 2*device.PageBytes)
		m.serve(req)
		require.Nil(t, m.bus.at(address))
	}
}

func TestLooserDMAClausesStillBoundTheAddresses(t *testing.T) {
	for clause, othersAllowed := range map[string]bool{"dma in dma.grant[buf]": false, "dma in dma.granted": true} {
		m := newMediator(t, editedSpec(t, "dma = req.buf + req.progress", clause))
		req, other := m.submit(write(100, 24)), m.submit(write(200, 24))
		ending := func(page nvme.IOVA) *draft {
			p := m.draft(req)
			p.Side = nvme.AppendPRP(p.Side[:nvme.PRPBytes], page)
			return p
		}
		m.refuse(ending(nvme.IOVA(m.bus.adminAddress)), driver.NotPermitted)
		if othersAllowed {
			m.accept(ending(m.observe(other).Pages[0]))
		} else {
			m.refuse(ending(m.observe(other).Pages[0]), driver.NotPermitted)
			m.accept(ending(m.observe(req).Pages[0]))
		}
	}
}

func TestALooseLengthCannotReachPastTheBuffer(t *testing.T) {
	m := newMediator(t, editedSpec(t, "len = req.len when req.len <= device.limit", "", "len in 1 .. min(req.left, device.limit)", "len = any"))
	req := m.submit(write(100, 1))
	for _, blocks := range []nvme.Blocks{2, nvme.MaxCommandBlocks} {
		p := m.draft(req)
		p.Command.SetBlocks(blocks)
		require.Equal(t, "dma", m.refuse(p, driver.Mismatch).Field)
	}
}
