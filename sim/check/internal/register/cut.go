package register

import (
	"math"
	"slices"
)

// summary stands for the operations that a Register no longer lists.
type summary struct {
	// start is what the block could hold when the epoch of the listed operations began.
	start values
	// witness is the latest operation of that epoch whose value is known to be durable. Whatever
	// returned before it was called cannot come back. Its Call is -1 if there is none.
	witness Op
	// forgotten are the changes of that epoch that only a power cut could bring back, or
	// a read that has been pending since. They are in order of call, and one may stand for many.
	forgotten []Op
}

func (s *summary) copyFrom(other *summary) {
	s.start.copyFrom(&other.start)
	s.witness, s.forgotten = other.witness, append(s.forgotten[:0], other.forgotten...)
}

// changes yields the forgotten changes, and then those among ops.
func (s *summary) changes(ops []Op) func(func(*Op) bool) {
	return func(yield func(*Op) bool) {
		for _, list := range [...][]Op{s.forgotten, ops} {
			for i := range list {
				if list[i].Kind != Read && !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// findWitness brings the witness up to date. The last flush that succeeded was called at flushed.
func (s *summary) findWitness(ops []Op, flushed int) {
	safe := func(op *Op) bool { return op.Durable || op.Confirmed && op.Return < flushed }
	for op := range s.changes(ops) {
		if op.Kind == Write && safe(op) && op.Call > s.witness.Call {
			s.witness = Op{Call: op.Call}
		}
	}
	// A read makes nothing durable, but it is a witness when all that it could have
	// seen was made durable by other means. That settles overlapping writes, discards
	// and what survived the cut before.
	firstUnsafe := math.MaxInt
	for op := range s.changes(ops) {
		if op.Return > s.witness.Call && !safe(op) {
			firstUnsafe = min(firstUnsafe, op.Call)
		}
	}
	for i := range ops {
		if op := &ops[i]; op.Kind == Read && op.Call > s.witness.Call && op.Return < firstUnsafe {
			s.witness = *op
		}
	}
}

// cut ends an epoch with a power cut, and works out what the block may hold as the next begins.
func (s *summary) cut(ops []Op, flushed int) {
	if s.findWitness(ops, flushed); s.witness.Call >= 0 {
		s.start.set(&s.witness)
	}
	for op := range s.changes(ops) {
		if op.Return > s.witness.Call {
			s.start.add(op)
		}
	}
	s.witness, s.forgotten = Op{Call: -1}, s.forgotten[:0]
}

// firstEpoch returns the operations before the first power cut that lies between two of them.
func firstEpoch(ops []Op) []Op {
	if epoch := ops[0].Epoch; ops[len(ops)-1].Epoch != epoch {
		return ops[:slices.IndexFunc(ops, func(op Op) bool { return op.Epoch != epoch })]
	}
	return ops
}
