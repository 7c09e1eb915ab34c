package check

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/extents"
	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/check/internal/register"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// The default budget grows with the history, so that length alone never spends it.
	baseSteps       = 1 << 22
	stepsPerRequest = 1 << 8
	// In flat memory, a run of over wholeCalls requests is judged batchCalls at a time.
	wholeCalls = 1 << 12
	batchCalls = 1 << 9
	// A block's history is checked and shortened when a batch leaves it longer than longHistory,
	// or than its share of keptOps if that is less.
	longHistory = 3 * register.Kept
	keptOps     = 1 << 15
)

// linearizabilityCheck requires that the clients' history is linearizable, block by block. It
// looks at nothing that a client could not see.
//
// It collects calls, and from time to time moves those that have ended into the histories of
// their blocks. It then checks each history that has grown long, and forgets most of it.
type linearizabilityCheck struct {
	clientHistory
	options Options
	// blocks holds the calls that have been moved. A report puts the rest in recent, and joins the two in whole.
	blocks, recent extents.Map[register.Register]
	whole          register.Register
	checker        register.Checker
	spentSteps     int
	// batchAt is the number of calls at which they are next moved.
	batchAt int
	// The check stops at its first violation, or when it gives up.
	stopped bool
	first   *Violation
	gaveUp  string
	// reported says that the last verdict was a violation.
	reported bool
}

func (c *linearizabilityCheck) begin(setup *trace.Setup, options Options) {
	c.clientHistory.begin(setup)
	c.blocks.Reset((*register.Register).CopyFrom).Reset(initialContents(setup))
	c.options, c.spentSteps, c.batchAt, c.first, c.gaveUp, c.reported = options, 0, wholeCalls, nil, "", false
	c.stopped = options.SkipLinearizability || options.Unstamped
}

// startWindow gives up if the last window had a violation, which would otherwise be found again and again.
func (c *linearizabilityCheck) startWindow() {
	if c.reported {
		c.stopped, c.first, c.gaveUp = true, nil, "linearizability stopped at a violation in an earlier window"
	}
}

func (c *linearizabilityCheck) onEvent(event trace.Event, at int) {
	if c.stopped {
		return
	}
	if c.record(event, at); c.options.FlatMemory && len(c.calls) > c.batchAt {
		c.first, c.gaveUp = c.judgeBatch()
		c.stopped, c.spentSteps = c.first != nil || c.gaveUp != "", c.budget()-c.checker.Budget
		c.forgetEnded()
		// Each batch walks over all extents and pending calls, so it grows with them to keep the time linear.
		c.batchAt = 2*len(c.calls) + max(batchCalls, c.blocks.Len()/8)
	}
}

func (c *linearizabilityCheck) budget() int {
	if c.options.LinearizabilityBudget > 0 {
		return c.options.LinearizabilityBudget
	}
	return baseSteps + stepsPerRequest*c.submitted
}

func (c *linearizabilityCheck) judgeBatch() (*Violation, string) {
	var pending []*clientCall
	for i := range c.calls {
		if call := &c.calls[i]; !call.hasEnded() {
			pending = append(pending, call)
		} else if violation := c.addCall(&c.blocks, call); violation != nil {
			return violation, ""
		}
	}
	for _, call := range pending {
		for range c.blocks.Within(call.asked()) { // so that it covers each extent wholly or not at all
		}
	}
	c.checker.Budget = c.budget() - c.spentSteps
	for span, history := range c.blocks.Within(extents.Everywhere) {
		if len(history.Ops()) <= min(longHistory, 2+keptOps/c.blocks.Len()) {
			continue
		}
		pendingReads := c.addPending(history, span, pending)
		if violation, gaveUp := c.judgeBlock(history, span.First); violation != nil || gaveUp != "" {
			return violation, gaveUp
		}
		history.Forget(pendingReads, c.flushes)
	}
	c.blocks.Merge((*register.Register).Equal)
	return nil, ""
}

// addPending adds the changes that are pending on an extent to its history, and returns the calls of the pending reads.
func (c *linearizabilityCheck) addPending(history *register.Register, span extents.Span, pending []*clientCall) (reads []int) {
	for _, call := range pending {
		switch {
		case !call.asked().Overlaps(span):
		case call.Op == trace.Read:
			reads = append(reads, call.called)
		default:
			if _, doubtful, changes := call.changeOps(c.setup); changes {
				history.Add(&doubtful)
			}
		}
	}
	return reads
}

// verdict judges the whole history so far, and leaves it as it is.
func (c *linearizabilityCheck) verdict() (violation *Violation, gaveUp string) {
	if c.stopped {
		return c.first, c.gaveUp
	}
	c.recent.Reset((*register.Register).CopyFrom).Reset(initialContents(c.setup))
	for i := range c.calls {
		if violation := c.addCall(&c.recent, &c.calls[i]); violation != nil {
			return violation, ""
		}
	}
	c.checker.Budget = c.budget() - c.spentSteps
	for extent, earlier := range c.blocks.Within(extents.Everywhere) {
		for span, history := range c.recent.Within(extent) {
			if c.forgotSome {
				c.whole.CopyFrom(earlier)
				for _, op := range history.Ops() {
					c.whole.Add(&op)
				}
				history = &c.whole
			}
			if violation, gaveUp = c.judgeBlock(history, span.First); violation != nil || gaveUp != "" {
				return violation, gaveUp
			}
		}
	}
	return nil, ""
}

// addCall adds a call to the histories of its blocks, unless it read what was never written there.
func (c *linearizabilityCheck) addCall(blocks *extents.Map[register.Register], call *clientCall) *Violation {
	add := func(span extents.Span, op register.Op) {
		for _, history := range blocks.Within(span) {
			history.Add(&op)
		}
	}
	for span, run := range call.reads {
		if violation := c.checkOrigin(call, span, run); violation != nil {
			return violation
		}
		add(span, call.readOp(run))
	}
	if done, doubtful, changes := call.changeOps(c.setup); changes {
		add(call.done(), done)
		add(extents.Span{First: call.done().End, End: call.asked().End}, doubtful)
	}
	return nil
}

func (c *linearizabilityCheck) judgeBlock(history *register.Register, at trace.LBA) (violation *Violation, gaveUp string) {
	switch verdict, culprit := c.checker.Check(history, c.flushes); verdict {
	case register.Illegal:
		return c.explain(history.Ops(), culprit, at), ""
	case register.OutOfBudget:
		return nil, fmt.Sprintf("linearizability: the budget of %d steps ran out at LBA %d", c.budget(), at)
	}
	return nil, ""
}

// initialContents is what a block may hold before the run.
func initialContents(setup *trace.Setup) register.Plain {
	initial := plainOf(setup.Initial)
	if initial == register.Unknown {
		initial |= register.Zeros | register.Ones
	}
	return initial
}

// explain words the violation by the read called at culprit, in the history of one block.
func (h *clientHistory) explain(ops []register.Op, culprit int, at trace.LBA) *Violation {
	i := slices.IndexFunc(ops, func(op register.Op) bool { return op.Call == culprit })
	read := ops[i]
	message := fmt.Sprintf("every read returns the latest write, in some order that respects real time: "+
		"request %d read %s at LBA %d, and no such order exists", read.Request, describeOp(read, at), at)
	entries := []int{read.Call, read.Return}
	if writer := h.find(read.Stamp); writer != nil {
		entries = append(entries, writer.called, writer.answered)
	}
	for _, op := range slices.Backward(ops[:i]) {
		if op.Kind == register.Maybe || op.Return > read.Call {
			continue
		}
		if op.Stamp != read.Stamp || op.Plain != read.Plain {
			message += fmt.Sprintf("; before it began, request %d's %s had ended with %s there", op.Request, op.Asked, describeOp(op, at))
			entries = append(entries, op.Call, op.Return)
			if op.Epoch != read.Epoch {
				message += ", ahead of a power cut"
				entries = append(entries, h.cuts[op.Epoch])
			}
			break
		}
	}
	return &Violation{Check: Linearizability, Request: read.Request, Message: message, Entries: sortedEntries(entries...)}
}

func describeOp(op register.Op, at trace.LBA) string {
	value := media.Value{Content: trace.Unknown}
	switch {
	case op.Stamp != 0:
		value = media.Value{Content: trace.Stamp, Writer: op.Stamp}
	case op.Plain == register.Zeros:
		value.Content = trace.Zeros
	case op.Plain == register.Ones:
		value.Content = trace.Ones
	}
	return describeValue(value, at)
}
