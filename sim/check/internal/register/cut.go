package register

import "math"

// survive turns what the block could hold as an epoch began into what it can hold
// after the power cut that ends it. The last good flush was called at flushed.
//
// A witness is an operation whose value is known to have become durable. Whatever
// returned before a witness was called is gone for good; all else may come back.
func (v *values) survive(ops []Op, flushed int) {
	safe := func(op *Op) bool { return op.Durable || op.Confirmed && op.Return < flushed }
	floor := -1
	for i := range ops {
		if op := &ops[i]; op.Kind == Write && safe(op) {
			floor = op.Call
			v.set(&Op{})
		}
	}
	// A read makes nothing durable, but it is a witness when all that it could have
	// seen was made durable by other means. That settles overlapping writes, discards
	// and what survived the cut before.
	firstUnsafe := math.MaxInt
	for i := range ops {
		if op := &ops[i]; op.Kind != Read && op.Return > floor && !safe(op) {
			firstUnsafe = min(firstUnsafe, op.Call)
		}
	}
	for i := range ops {
		if op := &ops[i]; op.Kind == Read && op.Call > floor && op.Return < firstUnsafe {
			floor = op.Call
			v.set(op)
		}
	}
	for i := range ops {
		if op := &ops[i]; op.Kind != Read && op.Return > floor {
			v.add(op)
		}
	}
}
