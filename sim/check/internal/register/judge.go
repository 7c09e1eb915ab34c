package register

import (
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"
)

const (
	// Verdicts are remembered for up to memoWindows shapes of up to memoOps operations.
	memoOps     = 48
	memoWindows = 1 << 16
	// culpritSteps bounds each of the searches that name the read to blame.
	culpritSteps = 1 << 18
	// opsPerStep prices a step by its window's length, since Porcupine stores a set
	// of the window's operations at each. So the budget bounds memory too.
	opsPerStep = 512
)

// judge puts windows to Porcupine. It first reduces each to its shape, without
// times or request numbers, because the same few shapes come again and again: in
// the neighbouring blocks of a request, and in the next run.
type judge struct {
	start state
	moves []move
	// numbers is zero, or while shaping, by stamp, its number in the window.
	numbers []int32
	readers []int32
	key     []byte
	memo    map[string]ruling
	history []porcupine.Operation
}

// ruling keeps the cost with the verdict. A remembered ruling is charged again, so
// that a trace's result does not depend on the traces before it.
type ruling struct {
	legal bool
	steps int
}

// move is an operation in a shape. Stamps that are read are numbered from 1, and all others are 0.
type move struct {
	kind  Kind
	plain Plain
	stamp int32
	// readers counts the reads of a Write's stamp.
	readers int32
	// before counts the operations called before it returned.
	before int32
}

// state is the set of values that the block may hold, as far as any read can tell.
type state struct {
	plain Plain
	// readers reads of stamp are still to come. A stamp never returns once it is
	// replaced, so until then the model allows no write. That refuses no legal
	// history, and spares the search nearly all of its dead ends.
	stamp, readers int32
}

func (s state) step(m *move) (state, bool) {
	switch {
	case m.kind == Maybe:
		s.plain |= m.plain
		return s, true
	case m.kind == Write:
		return state{m.plain, m.stamp, m.readers}, s.readers == 0
	case m.stamp == 0:
		return state{plain: m.plain}, s.readers == 0 && s.plain&m.plain != 0
	case s.readers == 1:
		return state{}, s.stamp == m.stamp
	}
	return state{stamp: s.stamp, readers: s.readers - 1}, s.stamp == m.stamp
}

// window judges operations that begin when the block holds one of start's values.
func (j *judge) window(start *values, ops []Op, budget *int) Verdict {
	j.shape(start, ops)
	var r ruling
	if len(ops) > memoOps {
		r = j.search(*budget)
	} else {
		r = j.recall(*budget)
	}
	switch *budget -= r.steps; {
	case *budget < 0:
		return OutOfBudget
	case r.legal:
		return Linearizable
	}
	return Illegal
}

func (j *judge) shape(start *values, ops []Op) {
	j.readers = append(j.readers[:0], 0)
	for i := range ops {
		if op := &ops[i]; op.Kind == Read && op.Stamp != 0 {
			j.countReader(op.Stamp)
		}
	}
	j.start = state{plain: start.plain}
	for _, stamp := range start.stamps {
		// The block began with one value, so if two of these are read, either fails.
		if n := j.number(stamp); n != 0 {
			j.start.stamp, j.start.readers = n, j.readers[n]
		}
	}
	j.moves = j.moves[:0]
	for i := range ops {
		op := &ops[i]
		n := j.number(op.Stamp)
		later := sort.Search(len(ops)-i, func(k int) bool { return ops[i+k].Call > op.Return })
		j.moves = append(j.moves, move{op.Kind, op.Plain, n, j.readers[n], int32(i + later)})
	}
	for i := range ops {
		if stamp := ops[i].Stamp; j.number(stamp) != 0 {
			j.numbers[stamp] = 0
		}
	}
}

func (j *judge) number(stamp Stamp) int32 {
	if int(stamp) >= len(j.numbers) {
		return 0
	}
	return j.numbers[stamp]
}

func (j *judge) countReader(stamp Stamp) {
	if grow := int(stamp) + 1 - len(j.numbers); grow > 0 {
		j.numbers = append(j.numbers, make([]int32, grow)...)
	}
	if j.numbers[stamp] == 0 {
		j.numbers[stamp] = int32(len(j.readers))
		j.readers = append(j.readers, 0)
	}
	j.readers[j.numbers[stamp]]++
}

// recall is search, for a shape whose numbers all fit a byte.
func (j *judge) recall(budget int) ruling {
	j.key = append(j.key[:0], byte(j.start.plain), byte(j.start.stamp))
	for _, m := range j.moves {
		j.key = append(j.key, byte(m.kind)<<4|byte(m.plain), byte(m.stamp), byte(m.before))
	}
	r, known := j.memo[string(j.key)]
	if known {
		return r
	}
	if r = j.search(budget); r.steps <= budget {
		if j.memo == nil || len(j.memo) == memoWindows {
			j.memo = make(map[string]ruling)
		}
		j.memo[string(j.key)] = r
	}
	return r
}

// search runs Porcupine on the shape. With one partition and no timeout it has one
// goroutine, which ends before it returns, so the count of steps is deterministic.
// Past the budget every step is refused, and the search soon unwinds.
func (j *judge) search(budget int) ruling {
	j.history = j.history[:0]
	for i := range j.moves {
		m := &j.moves[i]
		j.history = append(j.history, porcupine.Operation{Input: m, Call: 2 * int64(i), Return: 2*int64(m.before) - 1})
	}
	steps, price := 0, 1+len(j.moves)/opsPerStep
	legal := porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return j.start },
		Step: func(from, input, _ any) (bool, any) {
			steps += price
			if to, ok := from.(state).step(input.(*move)); ok && steps <= budget {
				return true, to
			}
			return false, nil
		},
	}, j.history)
	return ruling{legal, steps}
}

// culprit finds the call of the first read to return by which an illegal window has gone wrong.
func (j *judge) culprit(start *values, ops []Op) int {
	reads := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.Kind != Read })
	slices.SortStableFunc(reads, func(a, b Op) int { return a.Return - b.Return })
	first := sort.Search(len(reads)-1, func(i int) bool {
		sofar := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.Kind == Read && op.Return > reads[i].Return })
		budget := culpritSteps
		return j.window(start, sofar, &budget) == Illegal
	})
	return reads[first].Call
}
