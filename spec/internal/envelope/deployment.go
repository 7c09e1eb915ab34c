package envelope

import (
	"slices"

	"github.com/doorbell/doorbell/spec/internal/syntax"
)

// This file checks completeness, outcome enumerability and durability, as far as single
// clauses show them. What takes a request's whole life to see is in walk.go.

// riskyFields are the fields through which a command can have an effect that no clause accounts
// for.
var riskyFields = []struct {
	field syntax.Var
	safe  func(syntax.Line) bool
	risk  string
}{
	{syntax.DMA, func(l syntax.Line) bool { return l.Test != syntax.Anything }, "dma is not bound to a grant, so the device may touch any memory"},
	{syntax.PSDT, isZero, "psdt may be set, so the device may read the pointers as an SGL, which no clause bounds"},
	{syntax.Metadata, isZero, "metadata may be set, and is a DMA address that no clause bounds"},
	{syntax.NSID, isBoundNamespace, "nsid may name a namespace whose state the mediator does not hold"},
	{syntax.Fuse, isZero, "fuse may be set, which makes the command's effect depend on the next one"},
	{syntax.Control, leavesRangeAlone, "control may set the bit that zeroes a whole namespace, whatever lba and len say"},
}

func isBoundNamespace(l syntax.Line) bool {
	return l.Test == syntax.Equals && l.Value.Operator == syntax.Variable && l.Value.Var == syntax.DeviceNSID
}

func leavesRangeAlone(l syntax.Line) bool {
	const namespaceZeroesBit = 1 << 23
	low, high, known := constantBounds(l)
	if known && low == high {
		return low&namespaceZeroesBit == 0
	}
	return known && !slices.ContainsFunc(l.Set, func(r syntax.Range) bool {
		return r.Low.Number&namespaceZeroesBit != 0 || r.Low.Number/namespaceZeroesBit != r.High.Number/namespaceZeroesBit
	})
}

func completeness(file *syntax.File) (found findings) {
	for _, p := range permits(file) {
		if unknownOpcodes := without(p.Opcodes, blockOpcodes); !isEmpty(unknownOpcodes) {
			found.add(p.Op, "allows opcode %s, whose effects the fields do not describe", firstName(unknownOpcodes))
		}
		for _, risky := range riskyFields {
			if clause, loose := loosened(p, risky.field, risky.safe); loose {
				found.add(clause, "%s", risky.risk)
			}
		}
		moves := both(p.Opcodes, memoryOpcodes)
		bound := slices.ContainsFunc(p.Lines, func(l syntax.Line) bool { return l.Field == syntax.DMA && !isZero(l) })
		if !isEmpty(moves) && !bound && p.Others == nil {
			found.add(p.Clause, "%s moves data, and with no dma line it does so at address 0, outside any grant", firstName(moves))
		}
	}
	return found
}

func enumerability(file *syntax.File) (found findings) {
	for _, p := range permits(file) {
		switch statuses := listedStatuses(p); {
		case !slices.Contains(statuses, 0):
			found.add(p.Outcome, "success is not listed")
		case len(statuses) == 1:
			found.add(p.Outcome, "no error is listed, and any command can fail")
		}
	}
	return found
}

// StatusClasses returns, in order, one status for each set of outcome lines that some status
// selects, in one permit or two. Success comes first, and is a class of its own.
func StatusClasses(permits ...*syntax.Permit) []uint16 {
	statuses, seen := []uint16{0}, map[[2]uint64]bool{}
	for status := uint16(1); status <= syntax.MaxStatus; status++ {
		var lines [2]uint64
		for i, permit := range permits {
			for j := range permit.Outcomes {
				lines[i] |= syntax.Truth(permit.Outcomes[j].Statuses.Has(status)) << j
			}
		}
		if !seen[lines] {
			seen[lines], statuses = true, append(statuses, status)
		}
	}
	return statuses
}

// listedStatuses is [StatusClasses] without those that no line of the permit lists.
func listedStatuses(p *syntax.Permit) []uint16 {
	return slices.DeleteFunc(StatusClasses(p), func(status uint16) bool {
		return !slices.ContainsFunc(p.Outcomes, func(o syntax.Outcome) bool { return o.Statuses.Has(status) })
	})
}

// durability finds a specification that changes blocks and has no way to make them last.
func durability(file *syntax.File) (found findings) {
	for _, p := range permits(file) {
		if _, fua := loosened(p, syntax.FUA, isZero); fua && !isEmpty(both(p.Opcodes, changeOpcodes)) || p.Opcodes.Has(syntax.OpFlush) {
			return nil
		}
	}
	for _, p := range permits(file) {
		if !isEmpty(both(p.Opcodes, changeOpcodes)) {
			found.add(p.Op, "changes blocks, and no permit allows a flush or FUA, so ok never means that they survive a crash")
		}
	}
	return found
}
