package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/media"
	"github.com/doorbell/doorbell/sim/check/internal/register"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// The default budget grows with the history, so that length alone never spends it.
	historyBaseSteps       = 1 << 22
	historyStepsPerRequest = 1 << 8
	// Dividing a history by block is quadratic at worst, when many huge ranges cover
	// many small ones. These bound the operations in all partitions together.
	historyBaseVisits     = 1 << 26
	historyVisitsPerPiece = 1 << 10
)

// historyChecker holds the clients' history to linearizability, block by block. It
// looks at nothing that a client could not see.
type historyChecker struct {
	history clientHistory
	// order lists the pieces by first block, then by call.
	order []historyStart
	// ops is the history of the blocks under the sweep, and ends holds where each op's piece ends.
	ops      []register.Op
	ends     []trace.LBA
	register register.Checker
}

type historyStart struct {
	first trace.LBA
	piece int
}

// check spends at most budget steps of Porcupine, or a default if that is zero.
func (c *historyChecker) check(t *trace.Trace, budget int) (violation *Violation, inconclusive string) {
	if violation = c.history.collect(t); violation != nil {
		return violation, ""
	}
	if budget <= 0 {
		budget = historyBaseSteps + historyStepsPerRequest*len(c.history.calls)
	}
	c.register.Budget = budget
	initial := historyInitial(&t.Setup)
	c.sortPieces()
	c.ops, c.ends = c.ops[:0], c.ends[:0]
	visits := historyBaseVisits + historyVisitsPerPiece*len(c.order)
	// Between one edge of a piece and the next all blocks have the same history.
	for waiting, at := c.order, trace.LBA(0); len(waiting) > 0 || len(c.ops) > 0; {
		if len(c.ops) == 0 {
			at = waiting[0].first
		}
		waiting = c.admit(waiting, at)
		if visits -= len(c.ops); visits < 0 {
			return nil, fmt.Sprintf("linearizability: too many requests overlap, from LBA %d on", at)
		}
		switch verdict, culprit := c.register.Check(c.ops, initial, c.history.flushes); verdict {
		case register.Illegal:
			return c.history.explain(c.ops, culprit, at), ""
		case register.OutOfBudget:
			return nil, fmt.Sprintf("linearizability: the budget of %d steps ran out at LBA %d", budget, at)
		}
		at = slices.Min(c.ends)
		if len(waiting) > 0 && waiting[0].first < at {
			at = waiting[0].first
		} else {
			c.retire(at)
		}
	}
	return nil, ""
}

// historyInitial is what a block may hold before the run.
func historyInitial(setup *trace.Setup) register.Plain {
	initial := historyPlain(setup.Initial)
	if initial == register.Unknown {
		initial |= register.Zeros | register.Ones
	}
	return initial
}

func (c *historyChecker) sortPieces() {
	c.order = c.order[:0]
	for i := range c.history.pieces {
		c.order = append(c.order, historyStart{c.history.pieces[i].span.First, i})
	}
	slices.SortFunc(c.order, func(a, b historyStart) int {
		if a.first != b.first {
			return cmp.Compare(a.first, b.first)
		}
		return a.piece - b.piece
	})
}

// admit merges in the pieces that start at an LBA, by call, and returns the rest.
func (c *historyChecker) admit(waiting []historyStart, at trace.LBA) []historyStart {
	n := 0
	for n < len(waiting) && waiting[n].first == at {
		n++
	}
	old := len(c.ops)
	c.ops, c.ends = slices.Grow(c.ops, n)[:old+n], slices.Grow(c.ends, n)[:old+n]
	for i := n - 1; i >= 0; i-- {
		piece := &c.history.pieces[waiting[i].piece]
		for ; old > 0 && c.ops[old-1].Call > piece.op.Call; old-- {
			c.ops[old+i], c.ends[old+i] = c.ops[old-1], c.ends[old-1]
		}
		c.ops[old+i], c.ends[old+i] = piece.op, piece.span.End
	}
	return waiting[n:]
}

// retire drops the pieces that end at an LBA.
func (c *historyChecker) retire(at trace.LBA) {
	kept := 0
	for i, end := range c.ends {
		if end > at {
			c.ops[kept], c.ends[kept] = c.ops[i], end
			kept++
		}
	}
	c.ops, c.ends = c.ops[:kept], c.ends[:kept]
}

// explain words the violation by the read called at culprit, in the history of one block.
func (h *clientHistory) explain(ops []register.Op, culprit int, at trace.LBA) *Violation {
	i := slices.IndexFunc(ops, func(op register.Op) bool { return op.Call == culprit })
	read, reader := ops[i], h.callAt(culprit)
	message := fmt.Sprintf("every read returns the latest write, in some order that respects real time: "+
		"request %d read %s at LBA %d, and no such order exists", reader.Request, h.describe(read, at), at)
	entries := reader.entries()
	if read.Stamp != 0 {
		entries = append(entries, h.calls[read.Stamp-1].entries()...)
	}
	for _, op := range slices.Backward(ops[:i]) {
		if op.Kind == register.Maybe || op.Return > read.Call {
			continue
		}
		if op.Stamp != read.Stamp || op.Plain != read.Plain {
			earlier := h.callAt(op.Call)
			message += fmt.Sprintf("; before it began, request %d's %s had ended with %s there",
				earlier.Request, earlier.Op, h.describe(op, at))
			entries = append(entries, earlier.entries()...)
			if op.Epoch != read.Epoch {
				message += ", ahead of a power cut"
				entries = append(entries, h.cuts[op.Epoch])
			}
			break
		}
	}
	return &Violation{Check: Linearizability, Request: reader.Request, Message: message, Entries: orderEntries(entries...)}
}

func (h *clientHistory) describe(op register.Op, at trace.LBA) string {
	value := media.Value{Content: trace.Unknown}
	switch {
	case op.Stamp != 0:
		value = media.Value{Content: trace.Stamp, Writer: h.calls[op.Stamp-1].Request}
	case op.Plain == register.Zeros:
		value.Content = trace.Zeros
	case op.Plain == register.Ones:
		value.Content = trace.Ones
	}
	return orderDescribe(value, at)
}
