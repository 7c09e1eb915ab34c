package sim

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

const (
	auditorID = scenario.MaxDriverID + 1
	// A longer range that moved no data is read back by its edges.
	maxWholeBlocks = 256
	edgeBlocks     = 8
)

// span is the blocks from start up to end.
type span struct{ start, end trace.LBA }

// address notes a range for the read-back, with one block more on each side,
// where an error by one would land.
func (w *world) address(lba trace.LBA, blocks trace.Blocks, movesData bool) {
	first := trace.LBA(w.terms.First)
	limit := first + trace.LBA(w.terms.Blocks)
	if blocks == 0 || lba >= limit || lba+trace.LBA(blocks) <= first {
		return
	}
	start, end := max(lba, first+1)-1, min(lba+trace.LBA(blocks)+1, limit)
	if movesData || end-start <= maxWholeBlocks {
		w.addressed = append(w.addressed, span{start, end})
	} else {
		w.addressed = append(w.addressed, span{start, start + edgeBlocks}, span{end - edgeBlocks, end})
	}
}

// addressCommand notes what a command reaches outside its own request.
func (w *world) addressCommand(r *request, raw *nvme.Command, side []byte) {
	note := func(lba nvme.LBA, blocks nvme.Blocks) {
		start, count := trace.LBA(lba), trace.Blocks(blocks)
		if own := r.submit; own == nil || start < own.LBA || count > own.Blocks || trace.Blocks(start-own.LBA) > own.Blocks-count {
			w.address(start, count, false)
		}
	}
	switch raw.Opcode() {
	case nvme.OpFlush:
	case nvme.OpDatasetManagement:
		for i := range len(side) / nvme.RangeBytes {
			note(nvme.RangeAt(side, i).LBA, nvme.RangeAt(side, i).Blocks)
		}
	default:
		note(raw.LBA(), raw.Blocks())
	}
}

// auditAfterCut reads back all that was addressed, after each of the first power cuts. After later ones it
// leaves to the final read-back what it has read before and nothing has addressed since: that was durable already.
func (w *world) auditAfterCut() {
	const wholeReadBacks = 16
	if w.readBacks++; w.readBacks <= wholeReadBacks {
		w.audit()
	} else {
		w.auditFrom(w.addressedEarlier)
	}
}

func (w *world) audit() { w.auditFrom(0) }

// auditFrom has the reference driver read back the addressed spans from an index on, with no faults.
func (w *world) auditFrom(first int) {
	defer func(was bool) { w.quiet = was }(w.quiet)
	w.quiet = true
	// The run's own specification may have no way to read.
	borrowsSpec := !w.options.Spec.Defines(spec.Read, false)
	if borrowsSpec && !w.reopen(spec.NVMe()) {
		return
	}
	if w.auditor == nil {
		w.auditor = &guest{world: w, id: auditorID, name: referenceDriver}
		w.auditor.attach(w.mediator.Attach())
	}

	spans := merge(w.addressed[first:])
	w.addressed = w.addressed[:first+len(spans)]
	w.addressedEarlier = len(w.addressed)
	limit := trace.LBA(w.recorder.Trace.Setup.MaxTransfer)
	for _, s := range spans {
		for lba := s.start; lba < s.end && !w.stopped; lba += limit {
			r := w.requests.newAudit()
			w.submit(r, trace.Submit{Request: r.id, Op: trace.Read, LBA: lba, Blocks: trace.Blocks(min(limit, s.end-lba)), Audit: true}, false, w.auditor)
			w.settle()
		}
	}
	if borrowsSpec {
		w.reopen(w.options.Spec)
	}
}

// merge sorts the spans and joins those that touch.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}
