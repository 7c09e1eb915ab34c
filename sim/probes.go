package sim

import (
	"math"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/trace"
)

// probe marks a rare situation, so that a campaign can say what it never reached.
type probe uint8

const (
	pathRead probe = iota
	pathWrite
	pathFlush
	pathWriteZeroes
	pathDiscard
	pathDurable
	pathLargeBlocks
	pathPast32Bits
	pathOffsetBuffer
	pathScatteredBuffer
	pathPieces
	pathFUA
	pathTrailingFlush
	pathPRPList
	pathChainedList
	pathSeveralRanges
	pathFullQueue
	pathOutOfOrder
	pathCommandIDWrap
	pathSlowCompletion
	pathNotStarted
	pathShort
	pathFailed
	pathWithheld
	pathBackPressure
	pathHandover
	pathHandoverInFlight
	pathHeldForFallback
	pathReplacement
	pathDriverPanic
	pathTimeoutReset
	pathFailStop
	pathCrash
	pathPowerCut
	pathCutInFlight
	pathStartFailed
	pathInDoubt
	pathLostLogTail
	pathTornLog
	pathCount
)

var pathNames = [pathCount]string{
	pathRead: "read", pathWrite: "write", pathFlush: "flush", pathWriteZeroes: "write-zeroes", pathDiscard: "discard",
	pathDurable: "durable-request", pathLargeBlocks: "4096-byte-blocks", pathPast32Bits: "lba-past-32-bits",
	pathOffsetBuffer: "offset-buffer", pathScatteredBuffer: "scattered-buffer", pathPieces: "request-in-pieces",
	pathFUA: "fua", pathTrailingFlush: "flush-after-write", pathPRPList: "prp-list", pathChainedList: "chained-prp-list",
	pathSeveralRanges: "several-discard-ranges", pathFullQueue: "full-queue", pathOutOfOrder: "out-of-order-completion",
	pathCommandIDWrap: "command-id-wrap", pathSlowCompletion: "slow-completion",
	pathNotStarted: "ends-not-started", pathShort: "ends-short", pathFailed: "ends-failed", pathWithheld: "buffer-withheld",
	pathBackPressure: "back-pressure", pathHandover: "handover", pathHandoverInFlight: "handover-in-flight",
	pathHeldForFallback: "held-for-fallback", pathReplacement: "driver-replaced", pathDriverPanic: "driver-panic", pathTimeoutReset: "controller-reset",
	pathFailStop: "fail-stop", pathCrash: "mediator-crash", pathPowerCut: "power-cut", pathCutInFlight: "power-cut-in-flight",
	pathStartFailed: "start-failed", pathInDoubt: "command-in-doubt", pathLostLogTail: "log-tail-lost", pathTornLog: "log-tail-torn",
}

func (c *Coverage) reach(p probe) { c.paths[p]++ }

func (c *Coverage) reachIf(reached bool, p probe) {
	if reached {
		c.paths[p]++
	}
}

func (w *world) coverRequest(asked *trace.Submit, scatter bool) {
	c := &w.coverage
	c.reach(pathRead + probe(asked.Op-trace.Read))
	c.reachIf(asked.Durable, pathDurable)
	c.reachIf(w.geometry.BlockBytes == 4096, pathLargeBlocks)
	c.reachIf(asked.LBA > math.MaxUint32, pathPast32Bits)
	c.reachIf(asked.OffsetBytes != 0, pathOffsetBuffer)
	c.reachIf(scatter, pathScatteredBuffer)
}

func (w *world) coverCommand(r *request, raw *nvme.Command, side []byte) {
	if r.submit == nil || r.submit.Audit {
		return
	}
	c, movesData := &w.coverage, raw.Opcode() == nvme.OpRead || raw.Opcode() == nvme.OpWrite
	if c.Commands++; r.owner != nil && r.owner.fallback {
		c.FallbackCommands++
	}
	c.reachIf(movesData && trace.Blocks(raw.Blocks()) < r.submit.Blocks, pathPieces)
	c.reachIf(raw.FUA(), pathFUA)
	c.reachIf(raw.Opcode() == nvme.OpFlush && r.submit.Op != trace.Flush, pathTrailingFlush)
	c.reachIf(movesData && len(side) > 0, pathPRPList)
	c.reachIf(movesData && len(side) > nvme.PageBytes, pathChainedList)
	c.reachIf(!movesData && len(side) > nvme.RangeBytes, pathSeveralRanges)
	c.reachIf(len(w.commands) == w.recorder.Trace.Setup.Depth, pathFullQueue)
	// A slot's ids rise from the mediator's start, and are below the depth only after wrapping.
	c.reachIf(raw.ID() < driver.MaxSlots, pathCommandIDWrap)
}

func (w *world) coverProposal(m *message, reason driver.Reason) {
	c := &w.coverage
	if reason == driver.Accepted {
		c.moves[m.move].answers[reason]++
	}
	if !m.from.hostile && m.from != w.auditor {
		c.HonestProposals++
		if reason == driver.Stale {
			c.HonestStale++
		}
	}
}

func (w *world) coverRefusal(m *message, reason driver.Reason) {
	if reason < reasonCount {
		w.coverage.rejections[reason]++
		w.coverage.moves[m.move].answers[reason]++
	}
}

// coverObservation notes a driver that was shown fewer slots than are free.
func (w *world) coverObservation(seen *driver.Observation) {
	w.coverage.reachIf(seen.FreeSlots.Len()+len(w.commands) < w.recorder.Trace.Setup.Depth && !w.unpolled && !w.disturbed, pathHeldForFallback)
}

func (w *world) coverHandover(r *request, to *guest) {
	c := &w.coverage
	c.reachIf(to.fallback, pathHandover)
	c.reachIf(w.commandOf(r) != nil, pathHandoverInFlight)
	c.moves[r.struckBy].handedOver++
	r.struckBy = 0
}

func (w *world) coverResult(r *request) {
	c, result := &w.coverage, r.result
	c.reachIf(result.Outcome == trace.NotStarted, pathNotStarted)
	c.reachIf(result.Outcome == trace.Short, pathShort)
	c.reachIf(result.Outcome == trace.Failed, pathFailed)
	c.reachIf(result.Withheld, pathWithheld)
	if result.Outcome == trace.NotStarted && !w.stopped {
		c.moves[r.struckBy].cutOff++
	}
}
