package logic

import (
	"cmp"
	"math/big"
)

// inequality says that a sum is at most zero.
type inequality sum

type inequalityKey struct {
	factors  factors
	constant string
}

// opposite uses that over whole numbers "not x <= 0" is "1 - x <= 0".
func (q inequality) opposite() inequality {
	return inequality(combine(-1, sum(q), 1, sum{constant: big.NewInt(1)}))
}

// reduced divides by what the factors have in common. Rounding the constant up
// loses no whole solution: 2x + 1 <= 0 becomes x + 1 <= 0.
func (q inequality) reduced() inequality {
	var divisor int64
	for _, f := range q.factors {
		for f = max(f, -f); f != 0; {
			divisor, f = f, divisor%f
		}
	}
	if divisor <= 1 {
		return q
	}
	for v := range q.factors {
		q.factors[v] /= divisor
	}
	q.constant = divideUp(q.constant, divisor)
	return q
}

func divideUp(n *big.Int, positive int64) *big.Int {
	result := new(big.Int).Add(n, big.NewInt(positive-1))
	return result.Div(result, big.NewInt(positive))
}

// test returns the formula of one inequality. However it was written, and
// whichever way round, it becomes the same test of the diagram.
func (s *Solver) test(q inequality) Formula {
	q = q.reduced()
	least, most := s.extremes(sum(q))
	switch {
	case most.Sign() <= 0:
		return True
	case least.Sign() > 0:
		return False
	}
	yes, no := True, False
	if firstNonzero := cmp.Or(q.factors[:]...); firstNonzero < 0 {
		q, yes, no = q.opposite(), no, yes
	}
	key := inequalityKey{q.factors, q.constant.String()}
	number, known := s.testNumber[key]
	if !known {
		number = int32(len(s.tests))
		s.tests, s.testNumber[key] = append(s.tests, q), number
	}
	return s.formula(node{number, yes, no})
}

func (s *Solver) extremes(of sum) (least, most *big.Int) {
	least, most = new(big.Int).Set(of.constant), new(big.Int).Set(of.constant)
	for v, f := range of.factors {
		switch {
		case f < 0:
			least.Add(least, times(f, s.limits[v]))
		case f > 0:
			most.Add(most, times(f, s.limits[v]))
		}
	}
	return least, most
}

func times(factor int64, value uint64) *big.Int {
	product := new(big.Int).SetUint64(value)
	return product.Mul(product, big.NewInt(factor))
}
