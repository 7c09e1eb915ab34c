package register

import (
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"

	"github.com/doorbell/doorbell/internal/hashtable"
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

// searcher gives windows to Porcupine. It first reduces each to its shape, without
// times or request numbers, because the same few shapes come again and again: in
// the neighbouring blocks of a request, and in the next run.
type searcher struct {
	start  state
	shaped []shapedOp
	// numbers gives each stamp that is read its number in the window.
	numbers hashtable.Table[int32]
	readers []int32
	key     []byte
	memo    map[string]outcome
	history []porcupine.Operation
}

// outcome keeps the cost with the verdict. A remembered outcome is charged again, so
// that a trace's result does not depend on the traces before it.
type outcome struct {
	legal bool
	steps int
}

// shapedOp is an operation in a shape. Stamps that are read are numbered from 1, and all others are 0.
type shapedOp struct {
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

func (s state) step(m *shapedOp) (state, bool) {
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
func (s *searcher) window(start *values, ops []Op, budget *int) Verdict {
	s.shape(start, ops)
	r := s.recall(*budget)
	switch *budget -= r.steps; {
	case *budget < 0:
		return OutOfBudget
	case r.legal:
		return Linearizable
	}
	return Illegal
}

func (s *searcher) shape(start *values, ops []Op) {
	s.numbers.Reset(len(ops))
	s.readers, s.start = append(s.readers[:0], 0), state{plain: start.plain}
	for i := range ops {
		op := &ops[i]
		if op.Kind != Read || op.Stamp == 0 {
			continue
		}
		n, known := s.numbers.Get(stampKey(op))
		if !known {
			n, s.readers = int32(len(s.readers)), append(s.readers, 0)
			s.numbers.Put(stampKey(op), n)
			// The block began with one value, so if two of these are read, either fails.
			if start.explains(op) {
				s.start.stamp = n
			}
		}
		s.readers[n]++
	}
	s.start.readers, s.shaped = s.readers[s.start.stamp], s.shaped[:0]
	for i := range ops {
		op := &ops[i]
		n, _ := s.numbers.Get(stampKey(op))
		later := sort.Search(len(ops)-i, func(k int) bool { return ops[i+k].Call > op.Return })
		s.shaped = append(s.shaped, shapedOp{op.Kind, op.Plain, n, s.readers[n], int32(i + later)})
	}
}

// recall is search, with a memory of the short shapes, whose numbers all fit a byte.
func (s *searcher) recall(budget int) outcome {
	if len(s.shaped) > memoOps {
		return s.search(budget)
	}
	s.key = append(s.key[:0], byte(s.start.plain), byte(s.start.stamp))
	for _, m := range s.shaped {
		s.key = append(s.key, byte(m.kind)<<4|byte(m.plain), byte(m.stamp), byte(m.before))
	}
	r, known := s.memo[string(s.key)]
	if known {
		return r
	}
	if r = s.search(budget); r.steps <= budget {
		if s.memo == nil || len(s.memo) == memoWindows {
			s.memo = make(map[string]outcome)
		}
		s.memo[string(s.key)] = r
	}
	return r
}

// search runs Porcupine on the shape. With one partition and no timeout it has one
// goroutine, which ends before it returns, so the count of steps is deterministic.
// Past the budget every step is refused, and the search soon unwinds.
func (s *searcher) search(budget int) outcome {
	s.history = s.history[:0]
	for i := range s.shaped {
		m := &s.shaped[i]
		s.history = append(s.history, porcupine.Operation{Input: m, Call: 2 * int64(i), Return: 2*int64(m.before) - 1})
	}
	steps, price := 0, 1+len(s.shaped)/opsPerStep
	legal := porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return s.start },
		Step: func(from, input, _ any) (bool, any) {
			steps += price
			if to, ok := from.(state).step(input.(*shapedOp)); ok && steps <= budget {
				return true, to
			}
			return false, nil
		},
	}, s.history)
	return outcome{legal, steps}
}

// culprit finds the call of the first read to return by which an illegal window has gone wrong.
func (s *searcher) culprit(start *values, ops []Op) int {
	reads := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.Kind != Read })
	slices.SortStableFunc(reads, func(a, b Op) int { return a.Return - b.Return })
	first := sort.Search(len(reads)-1, func(i int) bool {
		sofar := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.Kind == Read && op.Return > reads[i].Return })
		budget := culpritSteps
		return s.window(start, sofar, &budget) == Illegal
	})
	return reads[first].Call
}
