package check

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/hashtable"
	"github.com/doorbell/doorbell/sim/check/internal/extents"
	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/check/internal/register"
	"github.com/doorbell/doorbell/sim/trace"
)

// clientHistory is a run as its clients saw it. Times are the indexes of entries.
type clientHistory struct {
	setup *trace.Setup
	// calls are in order, and byID holds the index of the last with each id.
	calls []clientCall
	byID  hashtable.Table[int]
	// No call that was made before unanswerable can get a result any more, and calls[:ended] have all ended.
	unanswerable, ended int
	// forgotSome says that calls have been dropped from the list.
	forgotSome bool
	// cuts are the times of the power cuts. flushes holds, for the epoch before each and for
	// the current one, the latest call of a flush that succeeded.
	cuts, flushes []int
	submitted     int
}

type clientCall struct {
	trace.Submit
	// result is nil when there was none, and outcome is then NotStarted or Failed.
	result  *trace.Result
	outcome trace.Outcome
	epoch   int32
	// The request took effect, if at all, between called and ended.
	called, answered, ended int
}

func (h *clientHistory) begin(setup *trace.Setup) {
	h.setup, h.calls, h.cuts, h.flushes = setup, h.calls[:0], h.cuts[:0], append(h.flushes[:0], 0)
	h.unanswerable, h.ended, h.forgotSome, h.submitted = 0, 0, false, 0
	h.byID.Reset(127)
}

// record takes every event, and keeps those that a client can see.
func (h *clientHistory) record(event trace.Event, at int) {
	switch e := event.(type) {
	case *trace.Submit:
		h.byID.Put(hashtable.Key{Low: uint64(e.Request)}, len(h.calls))
		h.calls = append(h.calls, clientCall{
			Submit: *e, outcome: trace.Failed, called: at, answered: noEntry, ended: register.Forever, epoch: int32(len(h.cuts)),
		})
		h.submitted++
	case *trace.Refusal:
		if call := h.pending(e.Request); call != nil {
			call.outcome, call.answered, call.ended = trace.NotStarted, at, at
		}
	case *trace.Result:
		if call := h.pending(e.Request); call != nil {
			h.answer(call, e, at)
		}
	case *trace.Crash:
		h.unanswerable = at
	case *trace.Start:
		h.endAll(at)
	case *trace.PowerCut:
		h.endAll(at)
		h.cuts, h.flushes = append(h.cuts, at), append(h.flushes, h.flushes[len(h.cuts)])
	}
}

// find returns nil for a request that was not made, or has been forgotten.
func (h *clientHistory) find(id trace.RequestID) *clientCall {
	if i, found := h.byID.Get(hashtable.Key{Low: uint64(id)}); found {
		return &h.calls[i]
	}
	return nil
}

func (h *clientHistory) pending(id trace.RequestID) *clientCall {
	if call := h.find(id); call != nil && call.called >= h.unanswerable && call.answered == noEntry {
		return call
	}
	return nil
}

func (h *clientHistory) answer(call *clientCall, e *trace.Result, at int) {
	call.result, call.outcome, call.answered = e, e.Outcome, at
	if !e.Withheld {
		call.ended = at
	}
	if flushed := &h.flushes[len(h.cuts)]; call.Op == trace.Flush && e.Outcome == trace.OK {
		*flushed = max(*flushed, call.called)
	}
}

// endAll marks a time at which the device has nothing left to do for any request.
func (h *clientHistory) endAll(at int) {
	for i := h.ended; i < len(h.calls); i++ {
		h.calls[i].ended = min(h.calls[i].ended, at)
	}
	h.unanswerable, h.ended = at, len(h.calls)
}

// forgetEnded drops the calls that have ended.
func (h *clientHistory) forgetEnded() {
	h.calls, h.ended, h.forgotSome = slices.DeleteFunc(h.calls, func(c clientCall) bool { return c.hasEnded() }), 0, true
	h.byID.Reset(len(h.calls) + batchCalls)
	for i := range h.calls {
		h.byID.Put(hashtable.Key{Low: uint64(h.calls[i].Request)}, i)
	}
}

func (c *clientCall) hasEnded() bool      { return c.ended != register.Forever }
func (c *clientCall) asked() extents.Span { return extents.NewSpan(c.LBA, c.Blocks) }

// done is the blocks that the client was told were done.
func (c *clientCall) done() extents.Span {
	switch c.outcome {
	case trace.OK:
		return c.asked()
	case trace.Short:
		return extents.NewSpan(c.LBA, min(c.result.Done, c.Blocks))
	}
	return extents.NewSpan(c.LBA, 0)
}

// reads yields each run of the data that a call returned, with its blocks.
func (c *clientCall) reads(yield func(extents.Span, trace.Run) bool) {
	for i, rest := 0, c.done(); c.Op == trace.Read && !rest.Empty() && i < len(c.result.Data); i++ {
		run := c.result.Data[i]
		span := extents.NewSpan(rest.First, min(run.Blocks, rest.Blocks()))
		if rest.First = span.End; !span.Empty() && !yield(span, run) {
			return
		}
	}
}

func (c *clientCall) op(kind register.Kind) register.Op {
	return register.Op{Kind: kind, Call: c.called, Return: c.answered, Epoch: c.epoch, Request: c.Request, Asked: c.Op}
}

func (c *clientCall) readOp(run trace.Run) register.Op {
	op := c.op(register.Read)
	if run.Content == trace.Stamp {
		op.Stamp = run.Writer
	} else {
		op.Plain = plainOf(run.Content)
	}
	return op
}

// changeOps returns what a call did to the blocks that were done, and what it may have
// done to the rest. The last result is false for a call that changes no block.
func (c *clientCall) changeOps(setup *trace.Setup) (done, doubtful register.Op, changes bool) {
	done, doubtful = c.op(register.Write), c.op(register.Maybe)
	done.Confirmed, done.Durable = true, !setup.VolatileCache || c.Durable && c.outcome == trace.OK
	doubtful.Return, doubtful.Plain = c.ended, register.Unknown
	switch c.Op {
	case trace.Write:
		done.Stamp = c.Request
	case trace.WriteZeroes:
		done.Plain = register.Zeros
	case trace.Discard:
		done.Kind, done.Durable, doubtful.Plain = register.Maybe, false, 0
		if done.Plain = plainOf(setup.Deallocated); done.Plain == register.Unknown {
			done.Plain = register.Zeros | register.Ones
		}
	default:
		return done, doubtful, false
	}
	doubtful.Stamp, doubtful.Plain = done.Stamp, doubtful.Plain|done.Plain
	return done, doubtful, c.outcome != trace.NotStarted
}

// checkOrigin reports a read of a stamp that no write meant for those blocks, which no order could
// explain. If the writer has been forgotten, the history of each block shows whether it wrote there.
func (h *clientHistory) checkOrigin(reader *clientCall, span extents.Span, run trace.Run) *Violation {
	if run.Content != trace.Stamp {
		return nil
	}
	at, cause, writer := span.First, "that write did not ask for this block", h.find(run.Writer)
	switch {
	case writer == nil && h.forgotSome:
		if run.LBA == span.First {
			return nil
		}
	case writer == nil || writer.Op != trace.Write:
		cause = "no such write was asked for"
	case run.LBA != span.First || span.First < writer.LBA:
	case span.End > writer.asked().End:
		at = max(at, writer.asked().End)
	case writer.outcome == trace.NotStarted:
		cause = "that write was said never to have started"
	default:
		return nil
	}
	entries := []int{reader.called, reader.answered}
	if writer != nil {
		entries = append(entries, writer.called, writer.answered)
	}
	return &Violation{
		Check: Linearizability, Request: reader.Request, Entries: sortedEntries(entries...),
		Message: fmt.Sprintf("a block holds only what was written to it: request %d read %s at LBA %d, but %s",
			reader.Request, describeValue(media.ValueOf(run, span.First), at), at, cause),
	}
}

func plainOf(content trace.Content) register.Plain {
	switch content {
	case trace.Zeros:
		return register.Zeros
	case trace.Ones:
		return register.Ones
	}
	return register.Unknown
}
