package mediator_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestAListedErrorEndsTheRequestAndNothingElse(t *testing.T) {
	r := newRig(t, mediator.Config{})
	for _, request := range []mediator.Request{
		ask(driver.Read, 100, 8), write(100, 8), ask(driver.Flush, 0, 0),
		ask(driver.WriteZeroes, 100, 8), ask(driver.Discard, 100, 8), write(100, 2*pieceBlocks),
	} {
		for _, status := range []nvme.Status{nvme.StatusTransferError, nvme.StatusNotReady, nvme.StatusWriteFault} {
			j := r.submit(request)
			require.NoError(t, r.finish(r.start(j), status))
			r.requireEnd(j, mediator.Failed, 0)
		}
	}
}

func TestAnErrorAfterAConfirmedPieceIsShort(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 2*pieceBlocks))
	r.succeed(r.accept(r.planPiece(j, 5)))
	require.NoError(t, r.finish(r.start(j), nvme.StatusWriteFault))
	r.requireEnd(j, mediator.Short, 5)
}

func TestOutcomeNames(t *testing.T) {
	all := []mediator.Outcome{0, mediator.OK, mediator.NotStarted, mediator.Short, mediator.Failed, 5}
	require.Equal(t, "[unknown ok not-started short failed unknown]", fmt.Sprint(all))
}

func TestAnUnlistedStatusStopsEverything(t *testing.T) {
	// 0x100 and 0x400 would read as success if the status code type were dropped.
	for _, status := range []nvme.Status{nvme.StatusInvalidField, nvme.StatusLBARange, 0x100, 0x400, 0x7ff} {
		r := newRig(t, mediator.Config{})
		j, running, waiting := r.submit(write(100, 8)), r.submit(write(200, 8)), r.submit(write(300, 8))
		command := r.start(j)
		r.start(running)
		require.Error(t, r.finish(command, status))
		r.requireStopped(fmt.Sprintf("status %#x", uint16(status)))
		require.False(t, r.bus.isReady())
		r.requireEnd(running, mediator.Failed, 0)
		r.requireEnd(j, mediator.Failed, 0)
		r.requireEnd(waiting, mediator.NotStarted, 0)
	}
}

func TestACompletionOfNoCommandStops(t *testing.T) {
	for _, id := range []nvme.CommandID{0, 1, driver.MaxSlots - 1, math.MaxUint16} {
		r := newRig(t, mediator.Config{})
		j := r.submit(write(100, 8))
		r.start(j)
		r.bus.Post(id, nvme.StatusSuccess)
		require.Error(t, r.Poll())
		r.requireStopped("not outstanding")
		r.requireEnd(j, mediator.Failed, 0)
	}
}

func TestADuplicateCompletionRetiresNoNewerCommandWithinTheWrapBound(t *testing.T) {
	const wrapBound = 1023
	for _, lateBy := range []int{1, wrapBound - 1, wrapBound} {
		// The last slot is the one that could reach the reserved id.
		const slot = driver.MaxSlots - 1
		r := newRig(t, limited(mediator.Limits{Depth: driver.MaxSlots}))
		var ids []nvme.CommandID
		for range lateBy {
			j := r.submit(ask(driver.Flush, 0, 0))
			command := r.accept(r.planIn(j, slot))
			r.succeed(command)
			r.requireEnd(j, mediator.OK, 0)
			drain[driver.Tick](r.port)
			ids = append(ids, command.ID())
		}
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), lateBy)
		require.NotContains(t, ids, nvme.CommandID(math.MaxUint16))

		j := r.submit(ask(driver.Flush, 0, 0))
		newer := r.accept(r.planIn(j, slot))
		if lateBy == wrapBound {
			require.Equal(t, ids[0], newer.ID(), "the stated bound is exact")
			continue
		}
		r.bus.Post(ids[0], nvme.StatusSuccess)
		require.Error(t, r.Poll())
		r.requireStopped("not outstanding")
		r.requireEnd(j, mediator.Failed, 0)
	}
}

func TestAnUndefinedOrAmbiguousPermitStops(t *testing.T) {
	const secondPermit = "operation FLUSH()\n observe queue.free\n permit op = FLUSH\n slot in queue.free\n outcome ok -> req.done\n"
	for name, c := range map[string]struct {
		old, new string
		request  mediator.Request
	}{
		"no permit applies": {"permit when req.left > 0", "permit when req.left > 8", write(100, 8)},
		"two permits allow": {"operation FLUSH()\n  observe queue.free\n", secondPermit, ask(driver.Flush, 0, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, editedSpec(t, c.old, c.new))
			j := r.submit(c.request)
			r.requireReason(driver.Stopped, r.port.Propose(&r.plan(j).Proposal).Reason)
			r.requireStopped("undefined or ambiguous")
			r.requireEnd(j, mediator.NotStarted, 0)
			require.Empty(t, r.bus.sent)
		})
	}
}

func TestAnUndefinedOrAmbiguousOutcomeStops(t *testing.T) {
	for _, edit := range [][]string{
		{"ok when req.left = 0 -> req.done\n    ok otherwise", "ok when req.left > 0"},
		{"ok otherwise", "ok when req.progress > 0"},
	} {
		r := newRig(t, editedSpec(t, edit...))
		j := r.submit(ask(driver.Read, 100, 8))
		require.Error(t, r.finish(r.start(j), nvme.StatusSuccess))
		r.requireStopped("no single outcome")
		r.requireEnd(j, mediator.Failed, 0)
	}
}

func TestARequestThatTheSpecificationLacksStops(t *testing.T) {
	r := newRig(t, editedSpec(t, "operation FLUSH()\n  observe queue.free\n\n  permit\n    op = FLUSH\n    slot in queue.free\n  outcome\n    ok -> req.done\n    EIO -> req.failed\n", ""))
	require.ErrorIs(t, r.Submit(mediator.Request{ID: 1, Op: driver.Flush}, r.port), mediator.ErrStopped)
	r.requireStopped("does not define request 1")
	r.requireNoResult()
}
