package check

import (
	"fmt"
	"math"
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/check/internal/register"
	"github.com/doorbell/doorbell/sim/trace"
)

// historyForever is the end of a request that may still take effect.
const historyForever = math.MaxInt

// clientHistory is a run as its clients saw it. Times are the indexes of entries.
type clientHistory struct {
	setup *trace.Setup
	// calls are in order. The stamp of a write is its place here, from 1.
	calls  []historyCall
	stamps *table[register.Stamp]
	// calls[:answerable] can get no result any more, and calls[:ended] have all ended.
	answerable, ended int
	// For each power cut, its time and the latest call before it of a flush that succeeded.
	cuts, flushes []int
	flushed       int
	pieces        []historyPiece
}

type historyCall struct {
	*trace.Submit
	// result is nil when there was none, and outcome is then NotStarted or Failed.
	result  *trace.Result
	outcome trace.Outcome
	// The request took effect, if at all, between called and ended.
	called, answered, ended int
	epoch                   int32
}

func (c *historyCall) entries() []int { return []int{c.called, c.answered} }

// historyPiece is blocks to which one request did the same.
type historyPiece struct {
	span media.Span
	op   register.Op
}

// collect reads a trace's history into pieces. It reports a read of data that no
// write meant for that block, which no order could explain.
func (h *clientHistory) collect(t *trace.Trace) *Violation {
	if h.stamps == nil {
		h.stamps = new(table[register.Stamp])
	}
	h.stamps.resetFor(len(t.Entries) / entriesPerRequest)
	*h = clientHistory{
		setup: &t.Setup, stamps: h.stamps,
		calls: h.calls[:0], cuts: h.cuts[:0], flushes: h.flushes[:0], pieces: h.pieces[:0],
	}
	for at := range t.Entries {
		h.step(at, t.Entries[at].Event)
	}
	for i := range h.calls {
		switch call := &h.calls[i]; {
		case call.outcome == trace.NotStarted:
		case call.Op == trace.Read:
			if violation := h.addRead(call); violation != nil {
				return violation
			}
		case call.Op != trace.Flush:
			h.addChange(call, register.Stamp(i+1))
		}
	}
	return nil
}

func (h *clientHistory) step(at int, event trace.Event) {
	switch e := event.(type) {
	case *trace.Submit:
		h.calls = append(h.calls, historyCall{
			Submit: e, outcome: trace.Failed, called: at, answered: -1, ended: historyForever, epoch: int32(len(h.cuts)),
		})
		h.stamps.put(tableKey{low: uint64(e.Request)}, register.Stamp(len(h.calls)))
	case *trace.Refusal:
		if call := h.pending(e.Request); call != nil {
			call.outcome, call.answered = trace.NotStarted, at
		}
	case *trace.Result:
		if call := h.pending(e.Request); call != nil {
			h.answer(call, e, at)
		}
	case *trace.Crash:
		h.answerable = len(h.calls)
	case *trace.Start:
		h.endAll(at)
	case *trace.PowerCut:
		h.endAll(at)
		h.cuts, h.flushes = append(h.cuts, at), append(h.flushes, h.flushed)
	}
}

// stampOf is zero for a request that was not made.
func (h *clientHistory) stampOf(id trace.RequestID) register.Stamp {
	stamp, _ := h.stamps.get(tableKey{low: uint64(id)})
	return stamp
}

func (h *clientHistory) pending(id trace.RequestID) *historyCall {
	if stamp := int(h.stampOf(id)); stamp > h.answerable && h.calls[stamp-1].answered < 0 {
		return &h.calls[stamp-1]
	}
	return nil
}

func (h *clientHistory) answer(call *historyCall, result *trace.Result, at int) {
	call.result, call.outcome, call.answered = result, result.Outcome, at
	if !result.Withheld {
		call.ended = at
	}
	if call.Op == trace.Flush && result.Outcome == trace.OK {
		h.flushed = max(h.flushed, call.called)
	}
}

// endAll marks a time at which the device has nothing left to do for any request.
func (h *clientHistory) endAll(at int) {
	for i := h.ended; i < len(h.calls); i++ {
		h.calls[i].ended = min(h.calls[i].ended, at)
	}
	h.answerable, h.ended = len(h.calls), len(h.calls)
}

func (h *clientHistory) callAt(called int) *historyCall {
	i, _ := slices.BinarySearchFunc(h.calls, called, func(c historyCall, at int) int { return c.called - at })
	return &h.calls[i]
}

// done is the blocks that the client was told were done.
func (c *historyCall) done() media.Span {
	switch c.outcome {
	case trace.OK:
		return media.NewSpan(c.LBA, c.Blocks)
	case trace.Short:
		return media.NewSpan(c.LBA, min(c.result.Done, c.Blocks))
	}
	return media.NewSpan(c.LBA, 0)
}

func (h *clientHistory) add(span media.Span, op register.Op) {
	if !span.Empty() {
		h.pieces = append(h.pieces, historyPiece{span, op})
	}
}

func (h *clientHistory) addChange(call *historyCall, stamp register.Stamp) {
	done := register.Op{
		Kind: register.Write, Call: call.called, Return: call.answered, Epoch: call.epoch, Confirmed: true,
		Durable: !h.setup.VolatileCache || call.Durable && call.outcome == trace.OK,
	}
	torn := register.Unknown
	switch call.Op {
	case trace.Write:
		done.Stamp = stamp
	case trace.WriteZeroes:
		done.Plain = register.Zeros
	case trace.Discard:
		done.Kind, done.Durable, torn = register.Maybe, false, 0
		if done.Plain = historyPlain(h.setup.Deallocated); done.Plain == register.Unknown {
			done.Plain = register.Zeros | register.Ones
		}
	default:
		return
	}
	span := call.done()
	h.add(span, done)
	h.add(media.Span{First: span.End, End: media.NewSpan(call.LBA, call.Blocks).End}, register.Op{
		Kind: register.Maybe, Call: call.called, Return: call.ended, Epoch: call.epoch,
		Stamp: done.Stamp, Plain: done.Plain | torn,
	})
}

func (h *clientHistory) addRead(call *historyCall) *Violation {
	rest := call.done()
	for i := 0; !rest.Empty() && i < len(call.result.Data); i++ {
		run := call.result.Data[i]
		span := media.NewSpan(rest.First, min(run.Blocks, trace.Blocks(rest.End-rest.First)))
		op := register.Op{Kind: register.Read, Call: call.called, Return: call.answered, Epoch: call.epoch}
		if run.Content != trace.Stamp {
			op.Plain = historyPlain(run.Content)
		} else if !span.Empty() {
			op.Stamp = h.stampOf(run.Writer)
			if violation := h.checkOrigin(call, span, run, op.Stamp); violation != nil {
				return violation
			}
		}
		h.add(span, op)
		rest.First = span.End
	}
	return nil
}

func (h *clientHistory) checkOrigin(reader *historyCall, span media.Span, run trace.Run, stamp register.Stamp) *Violation {
	at, cause := span.First, ""
	var writer *historyCall
	if stamp != 0 {
		writer = &h.calls[stamp-1]
	}
	switch {
	case writer == nil || writer.Op != trace.Write:
		cause = "no such write was asked for"
	case run.LBA != span.First || span.First < writer.LBA:
		cause = "that write did not ask for this block"
	case span.End > media.NewSpan(writer.LBA, writer.Blocks).End:
		at, cause = max(at, media.NewSpan(writer.LBA, writer.Blocks).End), "that write did not ask for this block"
	case writer.outcome == trace.NotStarted:
		cause = "that write was said never to have started"
	default:
		return nil
	}
	entries := reader.entries()
	if writer != nil {
		entries = append(entries, writer.entries()...)
	}
	return &Violation{
		Check: Linearizability, Request: reader.Request, Entries: orderEntries(entries...),
		Message: fmt.Sprintf("a block holds only what was written to it: request %d read %s at LBA %d, but %s",
			reader.Request, orderDescribe(media.ValueOf(run, span.First), at), at, cause),
	}
}

func historyPlain(content trace.Content) register.Plain {
	switch content {
	case trace.Zeros:
		return register.Zeros
	case trace.Ones:
		return register.Ones
	}
	return register.Unknown
}
