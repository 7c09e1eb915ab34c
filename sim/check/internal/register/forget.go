package register

import (
	"math"
	"slices"
)

// Kept is how many of the latest operations Forget leaves as they are, unless it can drop them with no loss.
const Kept = 16

// Forget shortens a history that Check has found linearizable, so that it never makes a legal
// continuation illegal. The history must include each pending change, as a Maybe that returns
// at [Forever]. Those are removed, to be added again when they end. pendingReads are the calls
// of the reads that have not ended, and flushes is as for Check.
//
// It keeps the latest operations, every earlier change that a read from then on could still see,
// and the first read of each such change's stamp. So a stale read is found however old its value
// is. What the other early reads had ruled out is lost.
func (r *Register) Forget(pendingReads, flushes []int) {
	for epoch := firstEpoch(r.ops); len(epoch) < len(r.ops); epoch = firstEpoch(r.ops) {
		r.cut(epoch, flushes[epoch[0].Epoch])
		r.ops = slices.Delete(r.ops, 0, len(epoch))
	}
	r.findWitness(r.ops, flushes[r.ops[0].Epoch])
	if len(r.ops) > Kept {
		r.horizon = max(r.horizon, r.ops[len(r.ops)-Kept].Call)
	}

	// Nothing that came before a write matters if that write overlaps no other operation.
	for i, busyUntil := 0, -1; i < len(r.ops) && len(pendingReads) == 0; i++ {
		if r.ops[i].Kind == Write && isAlone(r.ops, i, busyUntil) {
			r.horizon = max(r.horizon, r.ops[i].Return+1)
		}
		busyUntil = max(busyUntil, r.ops[i].Return)
	}

	// A change is hidden by a write that followed it, and a discard by a later one just like it.
	floor := r.floorAt(r.horizon)
	var lastReturn [Unknown << 1]int
	isOldDiscard := func(op *Op) bool { return op.Kind == Maybe && op.Stamp == 0 && op.Return < r.horizon }
	var unread []Stamp
	for i := range r.ops {
		if op := &r.ops[i]; isOldDiscard(op) {
			lastReturn[op.Plain] = max(lastReturn[op.Plain], op.Return)
		} else if op.Kind != Read && op.Stamp != 0 && op.Return > floor {
			unread = append(unread, op.Stamp)
		}
	}
	kept := r.ops[:0]
	for i := range r.ops {
		switch op := &r.ops[i]; {
		case op.Return == Forever:
		case op.Kind != Read && (op.Return < floor || isOldDiscard(op) && op.Return < lastReturn[op.Plain]):
			r.forgotten = append(r.forgotten, *op)
		case op.Kind != Read || op.Call >= r.horizon:
			kept = append(kept, *op)
		default:
			if k := slices.Index(unread, op.Stamp); k >= 0 {
				kept, unread = append(kept, *op), slices.Delete(unread, k, k+1)
			}
		}
	}
	r.ops = slices.Clone(kept) // so that a block that was once busy gives its memory back

	floors := []int{r.witness.Call}
	for _, call := range pendingReads {
		floors = append(floors, r.floorAt(call))
	}
	r.mergeForgotten(floors)
}

// floorAt returns the latest call of a write that had returned by a time, or -1.
// A read that is called at that time cannot see a change that returned before the floor.
func (r *Register) floorAt(at int) int {
	floor := -1
	for op := range r.changes(r.ops) {
		if op.Kind == Write && op.Return < at {
			floor = max(floor, op.Call)
		}
	}
	return floor
}

// mergeForgotten drops the changes that are below every floor, and merges those that no floor
// separates. Their stamps become a range of request ids, which may include requests that never
// wrote this block, but no device has been given such a stamp.
func (s *summary) mergeForgotten(floors []int) {
	slices.SortFunc(s.forgotten, func(a, b Op) int { return a.Call - b.Call })
	var merged []Op
	lowest := slices.Min(floors)
	for _, op := range s.forgotten {
		if op.Return > lowest && (len(merged) == 0 || !merged[len(merged)-1].absorb(op, floors)) {
			merged = append(merged, op)
		}
	}
	s.forgotten = merged
}

// absorb widens a forgotten change to stand for a later one too, and reports whether it could.
func (op *Op) absorb(later Op, floors []int) bool {
	wide := *op
	if wide.Stamp == 0 {
		wide.Stamp = later.Stamp
	}
	if later.Stamp != 0 {
		width := later.Stamp + Stamp(later.laterStamps) - wide.Stamp
		if later.Stamp < wide.Stamp || width > math.MaxUint32 {
			return false
		}
		wide.laterStamps = max(wide.laterStamps, uint32(width))
	}
	wide.Return, wide.Plain = max(op.Return, later.Return), op.Plain|later.Plain
	wide.Confirmed, wide.Durable = op.Confirmed && later.Confirmed, op.Durable && later.Durable
	if slices.ContainsFunc(floors, func(floor int) bool { return wide.Call <= floor && floor <= wide.Return }) {
		return false
	}
	*op = wide
	return true
}

// sawForgotten reports whether a read has been pending for so long that a forgotten change explains it.
func (r *Register) sawForgotten(read *Op) bool {
	if read.Call >= r.horizon {
		return false
	}
	var visible values
	floor := r.floorAt(read.Call)
	for op := range r.changes(nil) {
		if op.Return > floor {
			visible.add(op)
		}
	}
	return visible.explains(read)
}
