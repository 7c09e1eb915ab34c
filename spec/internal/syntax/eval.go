package syntax

// Operator is what an expression does with its operands.
type Operator uint8

// The operators. Those from Equal on give a truth value, 0 or 1.
const (
	Variable Operator = iota
	Constant
	Add
	Subtract
	Min
	Max
	Equal
	NotEqual
	Less
	AtMost
	Greater
	AtLeast
	And
	Or
)

// Expr is an expression over unsigned 64-bit numbers. `not x` is held as `x = 0`.
type Expr struct {
	Operator    Operator
	Var         Var
	Number      uint64
	Left, Right *Expr
	reads       VarSet
	height      int
}

// Reads returns the Vars in e, which may be nil.
func (e *Expr) Reads() VarSet {
	if e == nil {
		return 0
	}
	return e.reads
}

// Holds evaluates a condition. An absent one holds.
func (e *Expr) Holds(values []uint64) (holds, defined bool) {
	if e == nil {
		return true, true
	}
	value, defined := e.Eval(values)
	return value != 0, defined
}

// Eval returns the value of e, given the value of each Var. It is not defined
// when a sum or a difference leaves 64 bits.
func (e *Expr) Eval(values []uint64) (value uint64, defined bool) {
	switch e.Operator {
	case Variable:
		return values[e.Var], true
	case Constant:
		return e.Number, true
	}
	a, defined := e.Left.Eval(values)
	if !defined {
		return 0, false
	}
	if e.Operator == And && a == 0 || e.Operator == Or && a != 0 {
		return Truth(a != 0), true
	}
	b, defined := e.Right.Eval(values)
	if !defined {
		return 0, false
	}
	switch e.Operator {
	case Add:
		return a + b, a+b >= a
	case Subtract:
		return a - b, a >= b
	case Min:
		return min(a, b), true
	case Max:
		return max(a, b), true
	case Equal:
		return Truth(a == b), true
	case NotEqual:
		return Truth(a != b), true
	case Less:
		return Truth(a < b), true
	case AtMost:
		return Truth(a <= b), true
	case Greater:
		return Truth(a > b), true
	case AtLeast:
		return Truth(a >= b), true
	default: // And and Or, whose left side did not decide
		return Truth(b != 0), true
	}
}

// Truth returns 1 for true and 0 for false.
func Truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Nearest returns the value closest to got that an Equals or Within line
// allows, and whether that is got itself.
func (l *Line) Nearest(got uint64, values []uint64) (want uint64, allowed, defined bool) {
	if l.Test == Equals {
		want, defined = l.Value.Eval(values)
		return want, want == got, defined
	}
	found := false
	for _, r := range l.Set {
		low, lowDefined := r.Low.Eval(values)
		high, highDefined := r.High.Eval(values)
		if !lowDefined || !highDefined {
			return 0, false, false
		}
		nearest := min(max(got, low), high)
		if low <= high && (!found || Distance(nearest, got) < Distance(want, got)) {
			want, found = nearest, true
		}
	}
	return want, found && want == got, true
}

// Distance returns how far apart two numbers are.
func Distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }

// Select returns the outcome line that applies to a status. There is none when
// no line applies, when several do, or when a condition is not defined.
func (p *Permit) Select(status uint16, values []uint64) *Outcome {
	var chosen, fallback *Outcome
	chosenCount, fallbackCount := 0, 0
	for i := range p.Outcomes {
		line := &p.Outcomes[i]
		if !line.Statuses.Has(status) {
			continue
		}
		holds, defined := line.When.Holds(values)
		switch {
		case !defined:
			return nil
		case line.Otherwise:
			fallback = line
			fallbackCount++
		case holds:
			chosen = line
			chosenCount++
		}
	}
	switch {
	case chosenCount == 1:
		return chosen
	case chosenCount == 0 && fallbackCount == 1:
		return fallback
	}
	return nil
}
