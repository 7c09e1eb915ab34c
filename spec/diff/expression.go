package diff

import (
	"math"

	"github.com/doorbell/doorbell/spec/diff/internal/logic"
	"github.com/doorbell/doorbell/spec/internal/syntax"
)

// number is [syntax.Expr.Eval], for all values at once.
func (s *space) number(e *syntax.Expr, names *environment) (value logic.Number, defined logic.Formula) {
	switch {
	case e.Operator == syntax.Variable:
		return names[e.Var], logic.True
	case e.Operator == syntax.Constant:
		return logic.Constant(e.Number), logic.True
	case e.Operator >= syntax.Equal:
		holds, defined := s.condition(e, names)
		return s.Choose(holds, one, zero), defined
	}
	a, b, defined := s.operands(e.Left, e.Right, names)
	switch e.Operator {
	case syntax.Add:
		value = s.Add(a, b)
		return value, s.And(defined, s.AtMost(value, logic.Constant(math.MaxUint64)))
	case syntax.Subtract:
		return s.Subtract(a, b), s.And(defined, s.AtMost(b, a))
	case syntax.Min:
		return s.Choose(s.AtMost(a, b), a, b), defined
	default:
		return s.Choose(s.AtMost(a, b), b, a), defined
	}
}

func (s *space) operands(left, right *syntax.Expr, names *environment) (a, b logic.Number, defined logic.Formula) {
	a, aDefined := s.number(left, names)
	b, bDefined := s.number(right, names)
	return a, b, s.And(aDefined, bDefined)
}

// condition is [syntax.Expr.Holds], for all values at once.
func (s *space) condition(e *syntax.Expr, names *environment) (holds, defined logic.Formula) {
	switch {
	case e == nil:
		return logic.True, logic.True
	case e.Operator < syntax.Equal:
		value, defined := s.number(e, names)
		return s.AtMost(one, value), defined
	case e.Operator >= syntax.And:
		left, leftDefined := s.condition(e.Left, names)
		right, rightDefined := s.condition(e.Right, names)
		if e.Operator == syntax.And {
			return s.And(left, right), s.And(leftDefined, s.Implies(left, rightDefined))
		}
		return s.Or(left, right), s.And(leftDefined, s.Or(left, rightDefined))
	}
	a, b, defined := s.operands(e.Left, e.Right, names)
	switch e.Operator {
	case syntax.Equal:
		return s.Equal(a, b), defined
	case syntax.NotEqual:
		return s.Not(s.Equal(a, b)), defined
	case syntax.Less:
		return s.Not(s.AtMost(b, a)), defined
	case syntax.AtMost:
		return s.AtMost(a, b), defined
	case syntax.Greater:
		return s.Not(s.AtMost(a, b)), defined
	default:
		return s.AtMost(b, a), defined
	}
}

// testFlags has the variable that answers each test with no operand.
var testFlags = map[syntax.Test]syntax.Var{syntax.FreeSlot: slotIsFree, syntax.IsSlotList: isSlotList, syntax.InGrant: inGrant, syntax.InAnyGrant: inAnyGrant}

// test says when a line, if it applies, allows its field.
func (s *space) test(line *syntax.Line) (allowed, defined logic.Formula) {
	got := s.names[line.Field]
	switch line.Test {
	case syntax.Equals:
		want, defined := s.number(line.Value, &s.names)
		return s.Equal(got, want), defined
	case syntax.Within:
		allowed, defined = logic.False, logic.True
		for _, r := range line.Set {
			low, high, bothDefined := s.operands(r.Low, r.High, &s.names)
			allowed, defined = s.Or(allowed, s.between(got, low, high)), s.And(defined, bothDefined)
		}
		return allowed, defined
	case syntax.IsBuffer:
		offset, defined := s.number(line.Value, &s.names)
		return s.And(s.isSet(isBuffer), s.Equal(variable(bufferOffset), offset)), defined
	}
	if flag, ok := testFlags[line.Test]; ok {
		return s.isSet(flag), logic.True
	}
	return logic.True, logic.True
}
