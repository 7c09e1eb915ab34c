package envelope

import (
	"iter"
	"slices"

	"github.com/doorbell/doorbell/spec/internal/syntax"
)

var (
	flushOpcode   = syntax.OpcodesOf(syntax.OpFlush)
	changeOpcodes = syntax.OpcodesOf(syntax.OpWrite, syntax.OpWriteZeroes, syntax.OpDiscard)
	memoryOpcodes = syntax.OpcodesOf(syntax.OpRead, syntax.OpWrite, syntax.OpDiscard)
	blockOpcodes  = syntax.OpcodesOf(syntax.OpFlush, syntax.OpRead, syntax.OpWrite, syntax.OpWriteZeroes, syntax.OpDiscard)
)

func permits(file *syntax.File) iter.Seq2[*syntax.Operation, *syntax.Permit] {
	return func(yield func(*syntax.Operation, *syntax.Permit) bool) {
		for _, o := range file.Operations {
			for _, p := range o.Permits {
				if !yield(o, p) {
					return
				}
			}
		}
	}
}

func both(a, b syntax.Opcodes) syntax.Opcodes {
	return syntax.Opcodes{a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]}
}

func without(a, b syntax.Opcodes) syntax.Opcodes {
	return both(a, syntax.Opcodes{^b[0], ^b[1], ^b[2], ^b[3]})
}

func isEmpty(set syntax.Opcodes) bool     { return set == syntax.Opcodes{} }
func firstName(set syntax.Opcodes) string { return syntax.OpcodeName(set.Lowest()) }
func isBarrier(p *syntax.Permit) bool     { return p.Opcodes == flushOpcode }

// always reports whether the permit has an unconditional line about the field that is of the given
// kind.
func always(p *syntax.Permit, field syntax.Var, kind func(syntax.Line) bool) bool {
	return slices.ContainsFunc(p.Lines, func(l syntax.Line) bool { return l.Field == field && l.When == nil && kind(l) })
}

// loosened returns the clause, if any, that lets a field have a value other than its default
// without a safe line to bound it.
func loosened(p *syntax.Permit, field syntax.Var, safe func(syntax.Line) bool) (syntax.Clause, bool) {
	if always(p, field, safe) {
		return syntax.Clause{}, false
	}
	for _, l := range p.Lines {
		if l.Field == field && !safe(l) {
			return l.Clause, true
		}
	}
	if p.Others != nil {
		return *p.Others, true
	}
	return syntax.Clause{}, false
}

func isZero(l syntax.Line) bool {
	low, high, known := constantBounds(l)
	return known && low == 0 && high == 0
}

// constantBounds returns the least and the most that a line of constants allows.
func constantBounds(l syntax.Line) (low, high uint64, known bool) {
	if l.Test != syntax.Equals && l.Test != syntax.Within {
		return 0, 0, false
	}
	low = ^uint64(0)
	for _, e := range operands(l) {
		if e.Operator != syntax.Constant {
			return 0, 0, false
		}
		low, high = min(low, e.Number), max(high, e.Number)
	}
	return low, high, true
}

// operands returns the expressions of a line, but for its condition.
func operands(l syntax.Line) (list []*syntax.Expr) {
	if l.Value != nil {
		list = append(list, l.Value)
	}
	for _, r := range l.Set {
		list = append(list, r.Low, r.High)
	}
	return list
}

// shape is the bounds that a permit sets on each field, whatever the request.
type shape [syntax.Overlap]struct{ low, high uint64 }

func shapeOf(p *syntax.Permit) (s shape) {
	for field := range syntax.Overlap {
		_, free := loosened(p, field, isZero)
		if free || field == syntax.Op || field == syntax.NSID {
			s[field].high = ^uint64(0)
		}
	}
	for _, l := range p.Lines {
		if low, high, known := constantBounds(l); known && l.When == nil && l.Field != syntax.Overlap {
			s[l.Field].low, s[l.Field].high = max(s[l.Field].low, low), min(s[l.Field].high, high)
		}
	}
	return s
}

// meets reports whether one command could have both shapes.
func (s *shape) meets(other *shape) bool {
	for i, a := range s {
		if b := other[i]; a.high < b.low || b.high < a.low {
			return false
		}
	}
	return true
}
