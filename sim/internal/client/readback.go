package client

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// A range longer than maxWholeBlocks that moved no data is read back only by edgeBlocks at each end.
	maxWholeBlocks = 256
	edgeBlocks     = 8
	// mergeAfter is how many spans may be added before they are merged, which keeps a long run's few.
	mergeAfter = 4096
)

// Span is the blocks from Start up to End.
type Span struct{ Start, End trace.LBA }

// Addressed is the blocks that a run has addressed, which the read-back covers.
type Addressed struct {
	usable Span
	// The first taken spans date from before the last read-back.
	spans          []Span
	taken, mergeAt int
}

// Reset forgets all blocks. From now on those outside the usable ones are left out.
func (a *Addressed) Reset(usable Span) {
	*a = Addressed{usable: usable, spans: a.spans[:0], mergeAt: mergeAfter}
}

// Spans returns what has been added, in no set order. They may overlap.
func (a *Addressed) Spans() []Span { return a.spans }

// AddRequest adds the range of a request.
func (a *Addressed) AddRequest(asked *trace.Submit) {
	a.add(asked.LBA, asked.Blocks, driverOps[asked.Op].MovesData())
}

// AddCommand adds what a command reaches outside its own request, which may be nil.
func (a *Addressed) AddCommand(own *trace.Submit, command *nvme.Command, side []byte) {
	add := func(lba nvme.LBA, blocks nvme.Blocks) {
		start, count := trace.LBA(lba), trace.Blocks(blocks)
		if own == nil || start < own.LBA || count > own.Blocks || trace.Blocks(start-own.LBA) > own.Blocks-count {
			a.add(start, count, false)
		}
	}
	switch command.Opcode() {
	case nvme.OpFlush:
	case nvme.OpDatasetManagement:
		for i := range len(side) / nvme.RangeBytes {
			add(nvme.RangeAt(side, i).LBA, nvme.RangeAt(side, i).Blocks)
		}
	default:
		add(command.LBA(), command.Blocks())
	}
}

// add takes one block more on each side, where an error by one would land.
func (a *Addressed) add(lba trace.LBA, blocks trace.Blocks, movesData bool) {
	if blocks == 0 || lba >= a.usable.End || lba+trace.LBA(blocks) <= a.usable.Start {
		return
	}
	start, end := max(lba, a.usable.Start+1)-1, min(lba+trace.LBA(blocks)+1, a.usable.End)
	if movesData || end-start <= maxWholeBlocks {
		a.spans = append(a.spans, Span{start, end})
	} else {
		a.spans = append(a.spans, Span{start, start + edgeBlocks}, Span{end - edgeBlocks, end})
	}
	if len(a.spans) > a.mergeAt {
		a.mergeFrom(a.taken)
		a.mergeAt = 2*len(a.spans) + mergeAfter
	}
}

// Take returns the spans for a read-back, sorted and apart: all of them, or only those added since the last.
func (a *Addressed) Take(all bool) []Span {
	first := a.taken
	if all {
		first = 0
	}
	a.mergeFrom(first)
	a.taken = len(a.spans)
	return slices.Clone(a.spans[first:])
}

// mergeFrom sorts the spans from an index on, and joins those that touch.
func (a *Addressed) mergeFrom(first int) {
	spans := a.spans[first:]
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	a.spans = a.spans[:first]
	for _, s := range spans {
		if last := len(a.spans) - 1; last >= first && s.Start <= a.spans[last].End {
			a.spans[last].End = max(a.spans[last].End, s.End)
		} else {
			a.spans = append(a.spans, s)
		}
	}
}
