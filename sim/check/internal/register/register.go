// Package register decides whether one block's history is linearizable.
//
// A history is cut at each operation that overlaps no other and fixes the block's
// value. Those are checked as they come. Every stretch between them in which
// operations overlap is a window, and Porcupine judges it.
package register

import "slices"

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

// Stamp names the one write that can leave it, from 1. Zero is no stamp.
type Stamp int32

// Op is what one request did to the block.
type Op struct {
	// Call and Return are times. No two calls, and no call and return, have the same.
	Call, Return int
	// Epoch counts the power cuts before the call. No operation outlasts its epoch.
	Epoch int32
	// A Read or a Write has either a stamp or one plain content.
	Stamp Stamp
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

// Checker checks one history after another. The zero value needs only a Budget.
type Checker struct {
	// Budget is how many more steps Porcupine may take.
	Budget int

	// base is what the block may hold as the epoch begins, and now what it may hold
	// before the next window.
	base, now values
	pruned    []Op
	// firstReads is zero, or while pruning, by stamp, the earliest return of a read that saw it.
	firstReads []int
	judge      judge
}

// values is a set of contents.
type values struct {
	plain  Plain
	stamps []Stamp
}

func (v *values) add(op *Op) {
	v.plain |= op.Plain
	if op.Stamp != 0 {
		v.stamps = append(v.stamps, op.Stamp)
	}
}

func (v *values) set(op *Op) {
	v.plain, v.stamps = 0, v.stamps[:0]
	v.add(op)
}

// Check judges a history, given in the order of its calls, of a block that began
// with one of the initial contents. flushes holds, for each epoch that ended in a
// power cut, the latest call of a flush that succeeded, or zero. When the verdict is
// Illegal, culprit is the call of a read that nothing explains.
func (c *Checker) Check(history []Op, initial Plain, flushes []int) (verdict Verdict, culprit int) {
	c.base.set(&Op{Plain: initial})
	for len(history) > 0 {
		epoch, n := history[0].Epoch, len(history)
		if history[n-1].Epoch != epoch {
			n = slices.IndexFunc(history, func(op Op) bool { return op.Epoch != epoch })
		}
		if verdict, culprit = c.checkEpoch(c.prune(history[:n])); verdict != Linearizable {
			return verdict, culprit
		}
		if n < len(history) {
			c.base.survive(history[:n], flushes[epoch])
		}
		history = history[n:]
	}
	return Linearizable, 0
}

// prune takes the doubt out of what it can. A stamp has one writer, so if it was
// read, its write took effect, and before that read returned. Values that nobody
// read might as well not have been written.
func (c *Checker) prune(ops []Op) []Op {
	if !slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == Maybe }) {
		return ops
	}
	var read Plain
	for i := range ops {
		op := &ops[i]
		if grow := int(op.Stamp) + 1 - len(c.firstReads); grow > 0 {
			c.firstReads = append(c.firstReads, make([]int, grow)...)
		}
		if first := &c.firstReads[op.Stamp]; op.Kind == Read {
			read |= op.Plain
			if *first == 0 || op.Return < *first {
				*first = op.Return
			}
		}
	}
	c.pruned = c.pruned[:0]
	for _, op := range ops {
		switch first := c.firstReads[op.Stamp]; {
		case op.Kind != Maybe:
		case op.Stamp != 0 && first > op.Call:
			op.Kind, op.Plain, op.Return = Write, 0, min(op.Return, first)
		case op.Plain&read != 0:
			op.Stamp, op.Plain = 0, op.Plain&read
		default:
			continue
		}
		c.pruned = append(c.pruned, op)
	}
	for i := range ops {
		c.firstReads[ops[i].Stamp] = 0
	}
	return c.pruned
}

func (c *Checker) checkEpoch(ops []Op) (verdict Verdict, culprit int) {
	c.now.plain, c.now.stamps = c.base.plain, append(c.now.stamps[:0], c.base.stamps...)
	window, busyUntil := 0, -1 // The open window is ops[window:i].
	for i := range ops {
		op := &ops[i]
		alone := op.Call > busyUntil && (i+1 == len(ops) || op.Return < ops[i+1].Call)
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
		case op.Kind == Read && c.now.plain&op.Plain == 0 && !slices.Contains(c.now.stamps, op.Stamp):
			return Illegal, op.Call
		}
		if op.Kind == Maybe {
			c.now.add(op)
		} else {
			c.now.set(op)
		}
		window = i + 1
	}
	return c.checkWindow(ops[window:])
}

func (c *Checker) checkWindow(ops []Op) (verdict Verdict, culprit int) {
	if len(ops) == 0 {
		return Linearizable, 0
	}
	if verdict = c.judge.window(&c.now, ops, &c.Budget); verdict == Illegal {
		culprit = c.judge.culprit(&c.now, ops)
	}
	return verdict, culprit
}
