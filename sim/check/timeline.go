package check

import (
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/check/internal/register"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// A timeline keeps so many operations on each side of the one that matters.
	timelineOpsBefore, timelineOpsAfter = 18, 5
	// timelineBlocks bounds the blocks of a range that are tried.
	timelineBlocks = 256
)

// Timeline is the clients' history of one block, and Porcupine's ruling on all of it.
type Timeline struct {
	LBA trace.LBA
	// Illegal says that no order explains the history, and Undecided that the budget ran out.
	Illegal, Undecided bool
	// Operations are those near the violation, by call. LeftOut counts the others.
	Operations []Operation
	LeftOut    int
	// PowerCuts are the indexes of the entries that cut the power, in the whole trace.
	PowerCuts []int
}

// Operation is what one request did to a block, as its client saw it.
type Operation struct {
	Submit trace.Submit
	// Call and Return are indexes of entries. One that never ended returns past the last.
	Call, Return int
	// Value is what a read saw, or a change meant to leave, in words.
	Value string
	// Doubtful marks a change that may have had no effect.
	Doubtful bool
	// Culprit marks the first read that no order explains.
	Culprit bool
}

// Timelines returns the history of a block that the violation's request asked for,
// and of one that its command named instead, if any. It picks blocks whose history is
// illegal where it finds them. The violation must be of this trace.
func Timelines(t *trace.Trace, v Violation) (timelines []Timeline) {
	var h clientHistory
	h.collect(t)
	stamp := h.stampOf(v.Request)
	if stamp == 0 {
		return nil
	}
	subject := &h.calls[stamp-1]
	asked := media.NewSpan(subject.LBA, subject.Blocks)
	spans := []media.Span{asked}
	for _, entry := range v.Entries {
		if e, ok := t.Entries[entry].Event.(*trace.Doorbell); ok && v.Check == Refinement && entry == slices.Max(v.Entries) {
			sent := decode(&e.Command)
			if claim, _ := claimOf(&sent, e.Side); claim.from < asked.First || claim.from >= asked.End {
				spans = append(spans, media.Span{First: claim.from, End: claim.to})
			} else {
				spans = append(spans, media.Span{First: asked.End, End: claim.to})
			}
		}
	}
	for _, span := range spans {
		if span.First < span.End {
			if timeline := h.worstTimeline(span, subject); len(timeline.Operations) > 0 {
				timelines = append(timelines, timeline.around(subject.called, len(t.Entries)))
			}
		}
	}
	return timelines
}

// worstTimeline prefers a block that the subject misread, then any that is illegal, then the first.
func (h *clientHistory) worstTimeline(span media.Span, subject *historyCall) (worst Timeline) {
	var touching []int
	for i := range h.calls {
		call := &h.calls[i]
		own := media.NewSpan(call.LBA, call.Blocks)
		matters := own.First < span.End && span.First < own.End
		if call.Op == trace.Flush {
			matters = call.outcome == trace.OK && len(h.cuts) > 0
		}
		if matters && call.outcome != trace.NotStarted {
			touching = append(touching, i)
		}
	}
	checker := register.Checker{Budget: historyBaseSteps + historyStepsPerRequest*len(h.calls)}
	for i, at := range h.edgesIn(span, subject, touching) {
		timeline := h.timelineAt(at, touching, &checker)
		if slices.ContainsFunc(timeline.Operations, func(op Operation) bool { return op.Culprit && op.Call == subject.called }) {
			return timeline
		}
		if i == 0 || timeline.Illegal && !worst.Illegal {
			worst = timeline
		}
	}
	return worst
}

// edgesIn lists the blocks at which the history may differ from that of the block before.
func (h *clientHistory) edgesIn(span media.Span, subject *historyCall, touching []int) []trace.LBA {
	edges := []trace.LBA{span.First}
	add := func(at trace.LBA) {
		if len(edges) < timelineBlocks && span.First < at && at < span.End && !slices.Contains(edges, at) {
			edges = append(edges, at)
		}
	}
	addCall := func(call *historyCall) {
		at := call.LBA
		add(at)
		add(call.done().End)
		add(at + trace.LBA(call.Blocks))
		for i := 0; call.result != nil && i < len(call.result.Data); i++ {
			at += trace.LBA(call.result.Data[i].Blocks)
			add(at)
		}
	}
	addCall(subject)
	for _, i := range touching {
		addCall(&h.calls[i])
	}
	slices.Sort(edges)
	return edges
}

func (h *clientHistory) timelineAt(at trace.LBA, touching []int, checker *register.Checker) Timeline {
	timeline := Timeline{LBA: at, PowerCuts: h.cuts}
	var ops []register.Op
	for _, i := range touching {
		call := &h.calls[i]
		if call.Op == trace.Flush {
			timeline.Operations = append(timeline.Operations, Operation{Submit: *call.Submit, Call: call.called, Return: call.answered})
		} else if op, value, ok := h.opAt(i, at); ok {
			ops = append(ops, op)
			timeline.Operations = append(timeline.Operations, Operation{
				Submit: *call.Submit, Call: op.Call, Return: op.Return, Value: value, Doubtful: op.Kind == register.Maybe,
			})
		}
	}
	verdict, culprit := checker.Check(ops, historyInitial(h.setup), h.flushes)
	timeline.Illegal, timeline.Undecided = verdict == register.Illegal, verdict == register.OutOfBudget
	for i := range timeline.Operations {
		timeline.Operations[i].Culprit = timeline.Illegal && timeline.Operations[i].Call == culprit
	}
	return timeline
}

// opAt gives what the i-th call did to a block, if anything.
func (h *clientHistory) opAt(i int, at trace.LBA) (op register.Op, value string, ok bool) {
	call := &h.calls[i]
	if call.Op == trace.Read {
		return h.readAt(call, at)
	}
	h.pieces = h.pieces[:0]
	h.addChange(call, register.Stamp(i+1))
	for _, piece := range h.pieces {
		if piece.span.First <= at && at < piece.span.End {
			meant := piece.op
			meant.Plain &^= register.Unknown
			if meant.Plain == register.Zeros|register.Ones {
				return piece.op, "zeros or ones", true
			}
			return piece.op, h.describe(meant, at), true
		}
	}
	return op, "", false
}

func (h *clientHistory) readAt(call *historyCall, at trace.LBA) (op register.Op, value string, ok bool) {
	first := call.LBA
	for i := 0; first <= at && at < call.done().End && i < len(call.result.Data); i++ {
		run := call.result.Data[i]
		if end := media.NewSpan(first, run.Blocks).End; end <= at {
			first = end
			continue
		}
		op = register.Op{Kind: register.Read, Call: call.called, Return: call.answered, Epoch: call.epoch}
		value = orderDescribe(media.ValueOf(run, first), at)
		run.LBA += at - first
		if run.Content != trace.Stamp {
			op.Plain = historyPlain(run.Content)
		} else if op.Stamp = h.stampOf(run.Writer); h.checkOrigin(call, media.NewSpan(at, 1), run, op.Stamp) != nil {
			op.Stamp = register.Stamp(len(h.calls) + 1) // no write has it
		}
		return op, value, true
	}
	return op, "", false
}

// around keeps the operations near the culprit, or else near a call, and the last
// change before those, since it says what the block held.
func (t Timeline) around(call, entries int) Timeline {
	all := t.Operations
	centre := slices.IndexFunc(all, func(op Operation) bool { return op.Culprit })
	if centre < 0 {
		centre, _ = slices.BinarySearchFunc(all, call, func(op Operation, at int) int { return op.Call - at })
	}
	from := max(centre-timelineOpsBefore, 0)
	t.Operations = nil
	for _, op := range slices.Backward(all[:from]) {
		if op.Submit.Op != trace.Read && op.Submit.Op != trace.Flush {
			t.Operations = append(t.Operations, op)
			break
		}
	}
	t.Operations = append(t.Operations, all[from:min(centre+1+timelineOpsAfter, len(all))]...)
	for i := range t.Operations {
		t.Operations[i].Return = min(t.Operations[i].Return, entries)
	}
	t.LeftOut = len(all) - len(t.Operations)
	return t
}
