package engine

import (
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// The read-back reads the blocks that a run has addressed, so that the checks see what the device
// holds even where the run's own requests never looked. It follows each power cut, and ends the run.

// wholeReadBacks is how many power cuts are followed by a read-back of everything. After later ones, what was
// read before and has not been addressed since is left to the final read-back, since it was durable already.
const wholeReadBacks = 16

// readBackBlocks are those that the run may use, or none if it has no read-back.
func (e *Engine) readBackBlocks() client.Span {
	if e.config.Windows {
		return client.Span{}
	}
	first := trace.LBA(e.config.Terms.First)
	return client.Span{Start: first, End: first + trace.LBA(e.config.Terms.Blocks)}
}

// readBack has the reference driver read, with no faults, all that was addressed or only what is new.
func (e *Engine) readBack(all bool) {
	defer func(was bool) { e.quiet = was }(e.quiet)
	e.quiet = true
	// The run's own specification may have no way to read.
	borrowsSpec := !e.config.Spec.Defines(spec.Read, false)
	if borrowsSpec && !e.reopen(spec.NVMe()) {
		return
	}
	reader, limit := e.drivers.Reader(e.mediator), trace.LBA(e.recorder.Trace.Setup.MaxTransfer)
	for _, s := range e.addressed.Take(all) {
		for lba := s.Start; lba < s.End && !e.stopped; lba += limit {
			r := e.requests.get(e.requests.readBack.end())
			e.submit(r, trace.Submit{Request: r.id(), Op: trace.Read, LBA: lba, Blocks: trace.Blocks(min(limit, s.End-lba)), Audit: true}, false, reader)
			e.settle()
		}
	}
	if borrowsSpec {
		e.reopen(e.config.Spec)
	}
}
