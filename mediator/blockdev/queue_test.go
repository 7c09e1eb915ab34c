package blockdev

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// Each round cuts the device at random bytes, and changes all the parts at once, so that neighbours share blocks.
func TestChangesAtAnyOffsetLeaveTheirNeighboursAloneAndLastAsPromised(t *testing.T) {
	const sizeBytes = 64 << 10
	for i, c := range []struct {
		model.Config
		distrustFUA bool
		maxPending  int
	}{
		{Config: model.Config{BlockBytes: 512, MaxTransferPages: 2, MaxZeroesPages: 2}},
		{Config: model.Config{BlockBytes: 4096, MaxTransferPages: 2}, distrustFUA: true},
		{Config: model.Config{BlockBytes: 1024, MaxTransferPages: 2, Lacks: nvme.HasWriteZeroes}, maxPending: 3},
	} {
		for round := range uint64(40) {
			c.Capacity = nvme.Blocks(sizeBytes / c.BlockBytes)
			s := newStepper(t, c.Config, Config{Config: mediator.Config{DistrustFUA: c.distrustFUA, Limits: mediator.Limits{MaxPending: c.maxPending}}})
			for range round {
				s.random.Uint64()
			}
			want := bytes.Repeat([]byte{0xee}, sizeBytes)
			require.NoError(t, s.serve(Request{Op: driver.Write, Data: want, Durable: true}))

			durable := round%2 == 0
			var requests []*Request
			for start, end := 0, 0; start < sizeBytes; start = end {
				end = min(start+1+s.random.IntN(1<<s.random.IntN(16)), sizeBytes)
				r := &Request{Op: driver.Write + driver.Op(s.random.IntN(3)), Offset: int64(start), Length: int64(end - start), Durable: durable}
				switch r.Op {
				case driver.Write:
					for at := start; at < end; at++ {
						want[at] = byte(at*7 + at>>8)
					}
					r.Data = slices.Clone(want[start:end])
				case driver.WriteZeroes:
					clear(want[start:end])
				default:
					continue
				}
				requests = append(requests, r)
				s.queue.add(r)
			}
			s.rest()
			s.completeAll()
			for _, r := range requests {
				s.requireOK(r)
			}

			from := s.random.IntN(sizeBytes)
			got := make([]byte, s.random.IntN(sizeBytes-from+1))
			require.NoError(t, s.serve(Request{Op: driver.Read, Offset: int64(from), Data: got}))
			require.True(t, bytes.Equal(want[from:][:len(got)], got), "geometry %d, round %d", i, round)
			if !durable {
				require.NoError(t, s.serve(Request{Op: driver.Flush}))
			}
			s.bus.PowerCut(0, 0)
			got = make([]byte, sizeBytes)
			s.bus.ReadMedia(0, got)
			require.True(t, bytes.Equal(want, got), "geometry %d, round %d, after the power cut", i, round)
			require.Zero(t, s.queue.buffers.usedBytes)
			require.Zero(t, s.queue.changes)
			require.Empty(t, s.raised)
		}
	}
}

func TestAChangeNeverComesBetweenTheReadAndTheWriteOfAPartialOne(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	part := s.start(Request{Op: driver.Write, Offset: 10, Data: []byte{1}})
	whole := s.start(Request{Op: driver.Write, Data: bytes.Repeat([]byte{2}, blockBytes)})
	later := s.start(Request{Op: driver.Write, Offset: 20, Data: []byte{3}})
	s.start(writeAt(1))
	require.Len(t, s.log.outstanding, 2, "the next block need not wait")
	s.completeAll()
	for _, r := range []*Request{part, whole, later} {
		s.requireOK(r)
	}
	want, got := bytes.Repeat([]byte{2}, blockBytes), make([]byte, blockBytes)
	want[20] = 3
	s.bus.ReadMedia(0, got)
	require.Equal(t, want, got)
}

func TestReadsShareABlockAndDoNotStarveAWrite(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	read := Request{Op: driver.Read, Data: make([]byte, blockBytes)}
	s.start(read)
	s.start(read)
	require.Len(t, s.log.outstanding, 2)
	write := s.start(writeAt(0))
	for range 3 {
		s.start(read)
		s.completeOne(model.Execution{})
	}
	s.requireOK(write)
	require.Len(t, s.log.outstanding, 3)
}

func TestAHugeBurstIsServedWhateverTheLimitOnPendingRequests(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Config: mediator.Config{Limits: mediator.Limits{MaxPending: 4096}}})
	for lba := range nvme.LBA(4096) {
		s.queue.add(new(writeAt(lba)))
	}
	for s.rest(); len(s.log.outstanding) > 0; s.rest() {
		for _, command := range s.log.outstanding {
			s.bus.Complete(command.ID())
		}
		s.log.outstanding = nil
	}
	counts := s.counters()
	require.Equal(t, []uint64{4096, 0, 0}, []uint64{counts.Requests, counts.Failures, counts.Incidents})
}

func TestALongDurableWriteHasOneFlushWhereFUAIsDistrusted(t *testing.T) {
	s := newStepper(t, model.Config{MaxTransferPages: 2}, Config{Config: mediator.Config{DistrustFUA: true}})
	require.NoError(t, s.serve(Request{Op: driver.Write, Data: make([]byte, 40*nvme.PageBytes), Durable: true}))
	require.Len(t, s.log.intents, 20+1)
	require.Equal(t, nvme.OpFlush, s.log.intents[20].Opcode())
}

func TestADiscardTakesOnlyWholeBlocks(t *testing.T) {
	s := newStepper(t, model.Config{MaxDiscard: 2, Deallocated: nvme.DeallocatedZeros}, Config{})
	want := bytes.Repeat([]byte{1}, 8*blockBytes)
	require.NoError(t, s.serve(Request{Op: driver.Write, Data: want, Durable: true}))
	require.NoError(t, s.serve(Request{Op: driver.Discard, Offset: 1, Length: blockBytes}))
	require.Len(t, s.log.intents, 1)

	discard := s.start(Request{Op: driver.Discard, Offset: 1, Length: 7 * blockBytes, Durable: true})
	require.Len(t, s.log.outstanding, 3, "the flush must wait for them")
	s.completeAll()
	s.requireOK(discard)
	s.bus.PowerCut(0, 0)
	clear(want[blockBytes : 7*blockBytes])
	got := make([]byte, len(want))
	s.bus.ReadMedia(0, got)
	require.Equal(t, want, got)
}

func TestABadRequestIsRefusedAndTheDeviceGoesOn(t *testing.T) {
	s := newStepper(t, model.Config{Capacity: 8, Lacks: nvme.HasDatasetManagement}, Config{})
	const end = 8 * blockBytes
	for says, r := range map[string]Request{
		"operation 0 is unknown":                           {},
		"operation 6 is unknown":                           {Op: driver.Discard + 1},
		"read of 0 bytes at -1: its offset or length is":   {Op: driver.Read, Offset: -1},
		"write-zeroes of -1 bytes at 0: its offset or":     {Op: driver.WriteZeroes, Length: -1},
		"read of 2 bytes at 4095: it runs past the end":    {Op: driver.Read, Offset: end - 1, Data: []byte{0, 0}},
		"past the end at 4096: " + syscall.ENOSPC.Error():  {Op: driver.Write, Offset: end - 1, Data: []byte{1, 1}},
		fmt.Sprint(int64(math.MaxInt64), ": it runs past"): {Op: driver.WriteZeroes, Offset: math.MaxInt64, Length: math.MaxInt64},
		"the controller has no discard":                    {Op: driver.Discard, Length: end},
	} {
		require.ErrorContains(t, s.serve(r), says)
	}
	require.NoError(t, s.serve(Request{Op: driver.Write, Offset: end}))
	require.Empty(t, s.log.intents)
	require.NoError(t, s.serve(writeAt(7)))
	require.NoError(t, s.serve(Request{Op: driver.Read, Data: make([]byte, 5)}))
	counts := s.counters()
	require.Equal(t, []uint64{11, 8, 5, blockBytes}, []uint64{counts.Requests, counts.Failures, counts.BytesRead, counts.BytesWritten})
}

func TestARequestThatTheSpecificationLacksDoesNotStopTheMediator(t *testing.T) {
	source, _, _ := strings.Cut(spec.NVMe().Source(), "\noperation WRITE")
	readOnly, err := spec.Compile("read-only.spec", []byte(source))
	require.NoError(t, err)
	s := newStepper(t, model.Config{}, Config{Config: mediator.Config{Spec: readOnly}})
	for _, r := range []Request{
		writeAt(0), {Op: driver.Write, Data: []byte{1}}, {Op: driver.Flush}, {Op: driver.WriteZeroes, Length: blockBytes},
		{Op: driver.Discard, Length: blockBytes}, {Op: driver.Discard, Length: blockBytes, Durable: true},
	} {
		require.ErrorIs(t, s.serve(r), errors.ErrUnsupported, r.Op)
	}
	require.NoError(t, s.serve(Request{Op: driver.Read, Data: make([]byte, 5)}))
}

func TestHugeRequestsTakeBoundedMemoryAndLetSmallOnesPass(t *testing.T) {
	s := newStepper(t, model.Config{MaxTransferPages: 1024, Lacks: nvme.HasWriteZeroes, Capacity: 1 << 40}, Config{})
	huge := Request{Op: driver.WriteZeroes, Offset: blockBytes, Length: 1 << 45}
	s.start(huge)
	require.Len(t, s.queue.live, maxPiecesOfRequest)
	for range 5 {
		huge.Offset += huge.Length
		s.start(huge)
	}
	require.Equal(t, maxBufferBytes, s.queue.buffers.usedBytes)

	small := s.start(writeAt(0))
	for range 7 { // each of the others may have a turn first
		s.completeOne(model.Execution{})
	}
	require.True(t, slices.ContainsFunc(s.log.intents, func(c nvme.Command) bool { return c.LBA() == 0 }) || s.isDone(small))
}

func TestSpareBuffersAreBounded(t *testing.T) {
	var b buffers
	for _, sizeBytes := range []int{maxPieceBytes, maxPieceBytes / 2, 1} {
		var taken [][]byte
		for b.hasRoom() && len(taken) < 200 {
			taken = append(taken, b.take(sizeBytes))
		}
		for _, buffer := range taken {
			b.give(buffer)
		}
		held := 0
		for _, class := range b.spare {
			for _, buffer := range class {
				held += len(buffer)
			}
		}
		require.Equal(t, held, b.spareBytes)
		require.LessOrEqual(t, held, maxBufferBytes)
	}
}

func TestAFailedPieceEndsItsRequestWithTheCause(t *testing.T) {
	s := newStepper(t, model.Config{MaxTransferPages: 2}, Config{})
	long := s.start(Request{Op: driver.Write, Data: make([]byte, 1<<20)})
	s.completeOne(model.Execution{Status: nvme.StatusCapacityExceeded})
	require.False(t, s.isDone(long), "the device still has its other pieces")
	s.completeOne(model.Execution{Status: nvme.StatusUnrecoveredRead})
	s.completeAll()
	require.True(t, s.isDone(long))
	require.ErrorIs(t, long.Err, syscall.ENOSPC)
	require.Len(t, s.log.intents, maxPiecesOfRequest)

	part := s.start(Request{Op: driver.Write, Data: []byte{1}})
	s.completeOne(model.Execution{Status: nvme.StatusUnrecoveredRead})
	require.Empty(t, s.log.outstanding, "a block that could not be read was written back")
	require.ErrorAs(t, part.Err, new(*mediator.CommandError))
	require.NotErrorIs(t, part.Err, syscall.ENOSPC)
}

func TestACommandHasThirtySecondsAndItsDriverIsNotBlamed(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	slow := s.start(writeAt(0))
	behind := s.start(writeAt(0))
	s.wait(29900 * time.Millisecond)
	require.False(t, s.isDone(slow))
	s.wait(100 * time.Millisecond)
	require.ErrorIs(t, slow.Err, mediator.ErrReset)
	s.log.outstanding = s.log.outstanding[1:]
	s.completeAll()
	s.requireOK(behind)
	require.Equal(t, uint64(1), s.counters().Resets)
	require.Empty(t, s.raised)
}

func TestABufferThatTheDeviceKeepsIsNeverUsedAgain(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	read := s.start(Request{Op: driver.Read, Data: make([]byte, 1)})
	s.bus.JamReset(true)
	s.wait(30 * time.Second)
	require.ErrorContains(t, read.Err, "did not give back its buffer")
	require.Len(t, s.queue.buffers.withheld, 1)
	require.Zero(t, s.queue.buffers.spareBytes+s.queue.buffers.usedBytes)
}

func TestAFullLogFailsEveryRequestWithItsCause(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Config: mediator.Config{Limits: mediator.Limits{MaxPending: 2}}})
	s.log.failure = syscall.ENOSPC
	var requests []*Request
	for lba := range nvme.LBA(5) {
		requests = append(requests, new(writeAt(lba)))
		s.queue.add(requests[lba])
	}
	s.rest()
	for _, r := range requests {
		require.True(t, s.isDone(r))
		require.ErrorIs(t, r.Err, syscall.ENOSPC)
	}
	require.True(t, s.stopped)
	require.Empty(t, s.running)
	require.Empty(t, s.raised)
	require.Nil(t, s.swap(Driver{}))
	_, due := s.nextLook(s.isBusy())
	require.False(t, due)
}
