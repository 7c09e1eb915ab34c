// Package register decides whether one block's history is linearizable.
//
// A history is divided at each operation that overlaps no other and fixes the block's value.
// Those are checked as they come. Every stretch between them in which operations overlap is
// a window. A window is first tried in the order in which its operations returned, which is
// nearly always the true one. If that order does not explain it, Porcupine searches all orders.
//
// Power cuts divide a history into epochs. A long history is checked and then shortened, again
// and again: see [Register.Forget].
package register

import (
	"math"
	"slices"

	"github.com/doorbell/doorbell/internal/hashtable"
	"github.com/doorbell/doorbell/sim/trace"
)

// Kind is what an operation does to the block.
type Kind uint8

const (
	// Read saw its value.
	Read Kind = iota
	// Write left its value.
	Write
	// Maybe left one of its values, or had no effect.
	Maybe
)

// Plain is a set of the contents that, unlike stamps, many writes can leave.
type Plain uint8

// The plain contents.
const (
	Zeros Plain = 1 << iota
	Ones
	Unknown
)

// Stamp is the id of the one write that can leave it. Zero is no stamp.
type Stamp = trace.RequestID

// Forever is the Return of a change that may still take effect.
const Forever = math.MaxInt

// Op is what one request did to the block.
type Op struct {
	// Call and Return are times. No two calls, and no call and return, have the same.
	Call, Return int
	// Request and Asked identify the request in messages.
	Request trace.RequestID
	// A Read or a Write has either a stamp or one plain content.
	Stamp Stamp
	// laterStamps widens the stamp of a forgotten change to this many following ids.
	laterStamps uint32
	// Epoch counts the power cuts before the call. No operation outlasts its epoch.
	Epoch int32
	Asked trace.Op
	Plain Plain
	Kind  Kind
	// Confirmed says that the client was told that it was done, so that a later flush covers it.
	Confirmed bool
	// Durable says that a Write was promised to outlast a power cut.
	Durable bool
}

// Verdict is the judgement of a history.
type Verdict uint8

// The verdicts.
const (
	Linearizable Verdict = iota
	Illegal
	OutOfBudget
)

// values is a set of contents.
type values struct {
	plain  Plain
	stamps []stampRange
}

type stampRange struct{ first, last Stamp }

func (r stampRange) has(stamp Stamp) bool { return r.first <= stamp && stamp <= r.last }

func (v *values) add(op *Op) {
	v.plain |= op.Plain
	if op.Stamp != 0 {
		v.stamps = append(v.stamps, stampRange{op.Stamp, op.Stamp + Stamp(op.laterStamps)})
	}
}

func (v *values) set(op *Op) {
	v.plain, v.stamps = 0, v.stamps[:0]
	v.add(op)
}

func (v *values) copyFrom(other *values) {
	v.plain, v.stamps = other.plain, append(v.stamps[:0], other.stamps...)
}

func (v *values) explains(read *Op) bool {
	return v.plain&read.Plain != 0 || slices.ContainsFunc(v.stamps, func(r stampRange) bool { return r.has(read.Stamp) })
}

// step applies an operation, and reports whether it was possible.
func (v *values) step(op *Op) bool {
	possible := op.Kind != Read || v.explains(op)
	if op.Kind == Maybe {
		v.add(op)
	} else {
		v.set(op)
	}
	return possible
}

// Register is the history of one block. Call Reset first.
type Register struct {
	summary
	// ops are in order of call. All that were called from horizon on are listed.
	ops     []Op
	horizon int
}

// Reset begins the history of a block that holds one of the initial contents.
func (r *Register) Reset(initial Plain) {
	r.CopyFrom(&Register{summary: summary{start: values{plain: initial}, witness: Op{Call: -1}}})
}

// CopyFrom makes r an independent copy of another history.
func (r *Register) CopyFrom(other *Register) {
	r.copyFrom(&other.summary)
	r.ops, r.horizon = append(r.ops[:0], other.ops...), other.horizon
}

// Equal reports whether two histories are the same.
func (r *Register) Equal(other *Register) bool {
	return r.horizon == other.horizon && slices.Equal(r.ops, other.ops) && r.witness == other.witness && slices.Equal(r.forgotten, other.forgotten) &&
		r.start.plain == other.start.plain && slices.Equal(r.start.stamps, other.start.stamps)
}

// Ops returns the operations that have not been forgotten, in order of call.
func (r *Register) Ops() []Op { return r.ops }

// Add adds an operation.
func (r *Register) Add(op *Op) {
	if op.Kind == Read && r.sawForgotten(op) {
		return
	}
	r.ops = append(r.ops, *op)
	for i := len(r.ops) - 1; i > 0 && r.ops[i-1].Call > op.Call; i-- {
		r.ops[i-1], r.ops[i] = *op, r.ops[i-1]
	}
}

// Checker checks one history after another. The zero value needs only a Budget.
type Checker struct {
	// Budget is how many more steps the search may take.
	Budget int

	// earlier covers the epochs before the current one, and now is what the block may hold before the next window.
	earlier    summary
	now, trial values
	pruned     []Op
	byReturn   []*Op
	// firstReads holds, by stamp, the earliest return of a read that saw it.
	firstReads hashtable.Table[int]
	searcher   searcher
}

// Check judges a history. flushes holds, for each epoch, the latest call of a flush that
// succeeded, or zero. When the verdict is Illegal, culprit is the call of a read that nothing explains.
func (c *Checker) Check(r *Register, flushes []int) (verdict Verdict, culprit int) {
	c.earlier.copyFrom(&r.summary)
	for rest := r.ops; len(rest) > 0 && verdict == Linearizable; {
		epoch := firstEpoch(rest)
		verdict, culprit = c.checkEpoch(c.prune(epoch))
		if rest = rest[len(epoch):]; len(rest) > 0 {
			c.earlier.cut(epoch, flushes[epoch[0].Epoch])
		}
	}
	return verdict, culprit
}

// prune resolves the changes in doubt where it can. A stamp has one writer, so if it was
// read, its write took effect, and before that read returned. Values that nobody
// read might as well not have been written.
func (c *Checker) prune(ops []Op) []Op {
	if !slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == Maybe }) {
		return ops
	}
	var read Plain
	c.firstReads.Reset(len(ops))
	for i := range ops {
		if op := &ops[i]; op.Kind == Read {
			read |= op.Plain
			if first, found := c.firstReads.Get(stampKey(op)); !found || op.Return < first {
				c.firstReads.Put(stampKey(op), op.Return)
			}
		}
	}
	c.pruned = c.pruned[:0]
	for _, op := range ops {
		if op.Kind == Maybe {
			if first, _ := c.firstReads.Get(stampKey(&op)); op.Stamp != 0 && first > op.Call {
				op.Kind, op.Plain, op.Return = Write, 0, min(op.Return, first)
			} else if op.Stamp, op.Plain = 0, op.Plain&read; op.Plain == 0 {
				continue
			}
		}
		c.pruned = append(c.pruned, op)
	}
	return c.pruned
}

func stampKey(op *Op) hashtable.Key { return hashtable.Key{Low: uint64(op.Stamp)} }

// isAlone reports whether ops[i] overlaps no other. busyUntil is the latest return of those before it.
func isAlone(ops []Op, i, busyUntil int) bool {
	return ops[i].Call > busyUntil && (i+1 == len(ops) || ops[i].Return < ops[i+1].Call)
}

func (c *Checker) checkEpoch(ops []Op) (verdict Verdict, culprit int) {
	c.now.copyFrom(&c.earlier.start)
	window, busyUntil := 0, -1 // The open window is ops[window:i].
	for i := range ops {
		op := &ops[i]
		alone := isAlone(ops, i, busyUntil)
		busyUntil = max(busyUntil, op.Return)
		switch {
		case !alone, op.Kind == Maybe && window < i:
			continue
		case window < i:
			end := i
			if op.Kind == Read {
				end++ // It tells which of its possible values the window left.
			}
			if verdict, culprit = c.checkWindow(ops[window:end]); verdict != Linearizable {
				return verdict, culprit
			}
			c.now.set(op)
		case !c.now.step(op):
			return Illegal, op.Call
		}
		window = i + 1
	}
	return c.checkWindow(ops[window:])
}

func (c *Checker) checkWindow(ops []Op) (verdict Verdict, culprit int) {
	if len(ops) <= c.Budget && c.isLegalByReturn(ops) {
		c.Budget -= len(ops)
		return Linearizable, 0
	}
	if verdict = c.searcher.window(&c.now, ops, &c.Budget); verdict == Illegal {
		culprit = c.searcher.culprit(&c.now, ops)
	}
	return verdict, culprit
}

// isLegalByReturn tries one order, that of the returns, which always respects real time.
func (c *Checker) isLegalByReturn(ops []Op) bool {
	c.byReturn = c.byReturn[:0]
	for i := range ops {
		c.byReturn = append(c.byReturn, &ops[i])
	}
	slices.SortStableFunc(c.byReturn, func(a, b *Op) int { return a.Return - b.Return })
	c.trial.copyFrom(&c.now)
	return !slices.ContainsFunc(c.byReturn, func(op *Op) bool { return !c.trial.step(op) })
}
