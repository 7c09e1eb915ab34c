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
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, pieceBlocks))
	require.Equal(t, "len", r.refuse(r.planPiece(j, pieceBlocks-1), driver.Mismatch).Field)
	r.serve(j)
}

func TestPiecesGoInOrderOneAtATime(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 2*pieceBlocks+3))
	data := j.Buffer.Segments[0][:j.Blocks*blockBytes]
	rand.NewChaCha8([32]byte{2}).Read(data)

	tooLong := r.plan(j)
	tooLong.Command.SetBlocks(pieceBlocks + 1)
	r.refuse(tooLong, driver.NotPermitted)

	lba := j.LBA
	for _, blocks := range []nvme.Blocks{1, pieceBlocks, 5, pieceBlocks - 3} {
		r.refuse(r.planPiece(j, blocks).at(lba-1), driver.Mismatch)
		r.refuse(r.planPiece(j, blocks).at(lba+1), driver.Mismatch)
		command := r.accept(r.planPiece(j, blocks))
		require.True(t, r.observe(j).InFlight)
		r.refuse(r.planPiece(j, blocks), driver.NotPermitted)
		r.succeed(command)
		lba += nvme.LBA(blocks)
	}
	r.requireEnd(j, mediator.OK, j.Blocks)
	require.Equal(t, data, r.media(100, j.Blocks))
	require.Equal(t, []driver.Progress{
		{Request: j.ID, Done: 1}, {Request: j.ID, Done: 33}, {Request: j.ID, Done: 38}, {Request: j.ID, Done: 67, Ended: true},
	}, drain[driver.Progress](r.port))
}

func TestOverlapIsBusyUnlessBothRead(t *testing.T) {
	ops := []driver.Op{driver.Read, driver.Write, driver.WriteZeroes, driver.Discard}
	for _, first := range ops {
		for _, second := range ops {
			for lba, overlaps := range map[nvme.LBA]bool{92: false, 93: true, 100: true, 107: true, 108: false} {
				r := newRig(t, limited(mediator.Limits{Depth: 2}))
				holder, j := r.submit(ask(first, 100, 8)), r.submit(ask(second, lba, 8))
				command := r.start(holder)
				busy := overlaps && (first != driver.Read || second != driver.Read)
				require.Equal(t, busy, r.observe(j).Busy, "%v at 100, %v at %d", first, second, lba)
				if busy {
					r.refuse(r.plan(j), driver.Busy)
					r.succeed(command)
				}
				r.start(j)
			}
		}
	}
}

func TestAFlushOverlapsNothing(t *testing.T) {
	r := newRig(t, mediator.Config{})
	r.start(r.submit(write(0, 8)))
	r.start(r.submit(ask(driver.Flush, 0, 0)))
	r.start(r.submit(ask(driver.Flush, 0, 0)))
	r.start(r.submit(write(8, 8)))
}

func TestAtDepthOneCommandsAreSerial(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{Depth: 1}))
	first, second := r.submit(write(100, 8)), r.submitTo(r.Attach(), write(200, 8))
	command := r.start(first)
	require.Zero(t, r.observe(second).FreeSlots)
	r.refuse(r.planIn(second, 0), driver.NotPermitted)
	r.refuse(r.planIn(second, 1), driver.NotPermitted)

	require.Empty(t, drain[driver.Tick](second.port))
	r.succeed(command)
	require.Len(t, drain[driver.Tick](second.port), 1, "a waiting driver hears of the free slot")
	r.requireEnd(first, mediator.OK, 8)
	r.serve(second)
}
