package mediator_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestARequestThatFitsIsOneCommand(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, pieceBlocks))
	require.Equal(t, "len", m.refuse(m.draftPiece(req, pieceBlocks-1), driver.Mismatch).Field)
	m.serve(req)
}

func TestPiecesGoInOrderOneAtATime(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 2*pieceBlocks+3))
	data := req.Buffer.Segments[0][:req.Blocks*blockBytes]
	rand.NewChaCha8([32]byte{2}).Read(data)

	tooLong := m.draft(req)
	tooLong.Command.SetBlocks(pieceBlocks + 1)
	m.refuse(tooLong, driver.NotPermitted)

	lba := req.LBA
	for _, blocks := range []nvme.Blocks{1, pieceBlocks, 5, pieceBlocks - 3} {
		m.refuse(m.draftPiece(req, blocks).at(lba-1), driver.Mismatch)
		m.refuse(m.draftPiece(req, blocks).at(lba+1), driver.Mismatch)
		command := m.accept(m.draftPiece(req, blocks))
		require.True(t, m.observe(req).InFlight)
		m.refuse(m.draftPiece(req, blocks), driver.NotPermitted)
		m.succeed(command)
		lba += nvme.LBA(blocks)
	}
	m.requireEnd(req, mediator.OK, req.Blocks)
	require.Equal(t, data, m.media(100, req.Blocks))
	require.Equal(t, []driver.Progress{
		{Request: req.ID, Done: 1}, {Request: req.ID, Done: 33}, {Request: req.ID, Done: 38}, {Request: req.ID, Done: 67, Ended: true},
	}, drain[driver.Progress](m.port))
}

func TestOverlapIsBusyUnlessBothRead(t *testing.T) {
	ops := []driver.Op{driver.Read, driver.Write, driver.WriteZeroes, driver.Discard}
	for _, first := range ops {
		for _, second := range ops {
			for lba, overlaps := range map[nvme.LBA]bool{92: false, 93: true, 100: true, 107: true, 108: false} {
				m := newMediator(t, withLimits(mediator.Limits{Depth: 2}))
				holder, req := m.submit(newRequest(first, 100, 8)), m.submit(newRequest(second, lba, 8))
				command := m.start(holder)
				busy := overlaps && (first != driver.Read || second != driver.Read)
				require.Equal(t, busy, m.observe(req).Busy, "%v at 100, %v at %d", first, second, lba)
				if busy {
					m.refuse(m.draft(req), driver.Busy)
					m.succeed(command)
				}
				m.start(req)
			}
		}
	}
}

func TestAFlushOverlapsNothing(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	m.start(m.submit(write(0, 8)))
	m.start(m.submit(newRequest(driver.Flush, 0, 0)))
	m.start(m.submit(newRequest(driver.Flush, 0, 0)))
	m.start(m.submit(write(8, 8)))
}

func TestAtDepthOneCommandsAreSerial(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{Depth: 1}))
	first, second := m.submit(write(100, 8)), m.submitTo(m.Attach(), write(200, 8))
	command := m.start(first)
	require.Zero(t, m.observe(second).FreeSlots)
	m.refuse(m.draftIn(second, 0), driver.NotPermitted)
	m.refuse(m.draftIn(second, 1), driver.NotPermitted)

	require.Empty(t, drain[driver.Tick](second.port))
	m.succeed(command)
	require.Len(t, drain[driver.Tick](second.port), 1, "a waiting driver hears of the free slot")
	m.requireEnd(first, mediator.OK, 8)
	m.serve(second)
}
