package logic

import (
	"math/big"
	"slices"
)

// Answer is what a search found out.
type Answer uint8

const (
	// Unknown means that the search gave up.
	Unknown Answer = iota
	// Never means that no values make the formula hold.
	Never
	// Found means that the values returned do.
	Found
)

// Values gives each variable a value.
type Values [MaxVariables]uint64

// Find looks for small values under which f holds.
func (s *Solver) Find(f Formula) (Values, Answer) {
	otherwise := Never
	for f != False && !s.Exhausted() {
		steps, rows := s.path(f)
		values, conflict, answer := s.solve(rows)
		switch answer {
		case Found:
			return values, Found
		case Never:
			var conflicting []Formula
			for i, step := range steps {
				if conflict.Bit(i) == 1 {
					conflicting = append(conflicting, step)
				}
			}
			steps = conflicting
		case Unknown:
			otherwise = Unknown
		}
		f = s.And(f, s.Not(s.And(steps...)))
	}
	if s.Exhausted() {
		return Values{}, Unknown
	}
	return Values{}, otherwise
}

// row is an inequality, and the set of a path's steps that it follows from.
type row struct {
	inequality
	from *big.Int
}

// path returns the steps of one way to True, as formulas and as rows.
func (s *Solver) path(f Formula) (steps []Formula, rows []row) {
	for f != True {
		n := s.nodes[f]
		step, q, next := node{n.test, True, False}, s.tests[n.test], n.yes
		if next == False {
			step, q, next = node{n.test, False, True}, q.opposite(), n.no
		}
		rows = append(rows, row{q, new(big.Int).SetBit(new(big.Int), len(rows), 1)})
		steps, f = append(steps, s.formula(step)), next
	}
	return steps, rows
}

// maxFactor keeps the combination of two rows within 64 bits.
const maxFactor = 1 << 30

// solve is Fourier-Motzkin elimination. A conflict that it derives is a proof. It
// may also end with room for a fraction but for no whole number, which proves nothing.
func (s *Solver) solve(rows []row) (values Values, conflict *big.Int, answer Answer) {
	type elimination struct {
		variable     int
		lower, upper []row
	}
	var done []elimination
	for len(rows) > 0 && s.Spend(len(rows)) {
		e := elimination{variable: cheapest(rows)}
		var rest []row
		for _, r := range append(rows, s.bounds(e.variable)...) {
			switch f := r.factors[e.variable]; {
			case max(f, -f) > maxFactor:
				return values, nil, Unknown
			case f < 0:
				e.lower = append(e.lower, r)
			case f > 0:
				e.upper = append(e.upper, r)
			default:
				rest = append(rest, r)
			}
		}
		for _, low := range e.lower {
			for _, high := range e.upper {
				if !s.Spend(caseCost+len(rest)/caseCost) || isLarge(low) || isLarge(high) {
					return values, nil, Unknown
				}
				joined := combine(high.factors[e.variable], sum(low.inequality), -low.factors[e.variable], sum(high.inequality))
				r := row{inequality(joined).reduced(), new(big.Int).Or(low.from, high.from)}
				if r.factors != (factors{}) {
					rest = keepStrongest(rest, r)
				} else if r.constant.Sign() > 0 {
					return values, r.from, Never
				}
			}
		}
		done, rows = append(done, e), rest
	}
	if s.Exhausted() {
		return values, nil, Unknown
	}
	for _, e := range slices.Backward(done) {
		least := new(big.Int)
		for _, r := range e.lower {
			if bound := divideUp(r.at(&values), -r.factors[e.variable]); bound.Cmp(least) > 0 {
				least = bound
			}
		}
		values[e.variable] = least.Uint64()
		if !least.IsUint64() || slices.ContainsFunc(e.upper, func(r row) bool { return r.at(&values).Sign() > 0 }) {
			return values, nil, Unknown
		}
	}
	return values, nil, Found
}

func isLarge(r row) bool {
	return slices.ContainsFunc(r.factors[:], func(f int64) bool { return max(f, -f) > maxFactor })
}

func (s *Solver) bounds(v int) []row {
	value := Variable(v)[0].value
	return []row{
		{inequality(combine(-1, value, 0, value)), new(big.Int)},
		{inequality(combine(1, value, -1, Constant(s.limits[v])[0].value)), new(big.Int)},
	}
}

// cheapest returns the variable of the rows whose elimination makes the fewest new ones.
func cheapest(rows []row) int {
	var lower, upper [MaxVariables]int
	for i := range rows {
		for v, f := range &rows[i].factors {
			if f < 0 {
				lower[v]++
			} else if f > 0 {
				upper[v]++
			}
		}
	}
	best, bestCost := 0, 0
	for v := range MaxVariables {
		if cost := (lower[v] + 1) * (upper[v] + 1); cost > 1 && (bestCost == 0 || cost < bestCost) {
			best, bestCost = v, cost
		}
	}
	return best
}

func keepStrongest(rows []row, r row) []row {
	for i := range rows {
		if rows[i].factors == r.factors {
			if r.constant.Cmp(rows[i].constant) > 0 {
				rows[i] = r
			}
			return rows
		}
	}
	return append(rows, r)
}

func (r row) at(values *Values) *big.Int {
	total := new(big.Int).Set(r.constant)
	for v, f := range r.factors {
		if f != 0 {
			total.Add(total, times(f, values[v]))
		}
	}
	return total
}
