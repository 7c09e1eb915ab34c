package logic

import "math/big"

// MaxVariables is how many variables a solver has.
const MaxVariables = 40

type factors [MaxVariables]int64

// sum is a constant plus a multiple of each variable. It never wraps around.
type sum struct {
	factors  factors
	constant *big.Int
}

// combine returns j*a + k*b.
func combine(j int64, a sum, k int64, b sum) sum {
	left := new(big.Int).Mul(big.NewInt(j), a.constant)
	result := sum{constant: left.Add(left, new(big.Int).Mul(big.NewInt(k), b.constant))}
	for v := range result.factors {
		result.factors[v] = j*a.factors[v] + k*b.factors[v]
	}
	return result
}

// Number is a whole number that depends on the variables: one sum for each of
// some cases, of which exactly one holds.
type Number []numberCase

type numberCase struct {
	when  Formula
	value sum
}

// Constant returns the number n.
func Constant(n uint64) Number {
	return Number{{True, sum{constant: new(big.Int).SetUint64(n)}}}
}

// Variable returns the value of variable v.
func Variable(v int) Number {
	n := Constant(0)
	n[0].value.factors[v] = 1
	return n
}

// Add returns a + b.
func (s *Solver) Add(a, b Number) Number { return s.addMultiple(a, 1, b) }

// Subtract returns a - b, which may be negative.
func (s *Solver) Subtract(a, b Number) Number { return s.addMultiple(a, -1, b) }

// caseCost is the work charged for a case, which is far larger than a node.
const caseCost = 8

func (s *Solver) addMultiple(a Number, k int64, b Number) (result Number) {
	if !s.Spend(caseCost * len(a) * len(b)) {
		return nil
	}
	for _, x := range a {
		for _, y := range b {
			if when := s.And(x.when, y.when); when != False {
				result = append(result, numberCase{when, combine(1, x.value, k, y.value)})
			}
		}
	}
	return result
}

// Choose is yes where condition holds, and no elsewhere.
func (s *Solver) Choose(condition Formula, yes, no Number) (result Number) {
	keep := func(where Formula, n Number) {
		for _, c := range n {
			if when := s.And(where, c.when); when != False {
				result = append(result, numberCase{when, c.value})
			}
		}
	}
	keep(condition, yes)
	keep(s.Not(condition), no)
	return result
}

// AtMost holds when a <= b.
func (s *Solver) AtMost(a, b Number) Formula {
	result := False
	for _, c := range s.Subtract(a, b) {
		result = s.Or(result, s.And(c.when, s.test(inequality(c.value))))
	}
	return result
}

// Equal holds when a = b.
func (s *Solver) Equal(a, b Number) Formula { return s.And(s.AtMost(a, b), s.AtMost(b, a)) }
