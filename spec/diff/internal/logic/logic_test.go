package logic

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Three variables from 0 to 4 are few enough to try every case.
func TestAgreesWithTryingEveryCase(t *testing.T) {
	answers := map[Answer]int{}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := New([MaxVariables]uint64{4, 4, 4}, 1e6)
		side := func() (Number, func(*Values) uint64) {
			k, picks := random.Uint64N(4), random.Perm(6)[:random.IntN(4)]
			n := Constant(k)
			for _, v := range picks {
				n = s.Add(n, Variable(v%3))
			}
			return n, func(values *Values) uint64 {
				total := k
				for _, v := range picks {
					total += values[v%3]
				}
				return total
			}
		}
		f, holds := True, func(*Values) bool { return true }
		for range 3 {
			a, aAt := side()
			b, bAt := side()
			c, cAt := side()
			earlier := holds
			f = s.And(f, s.Or(s.Equal(a, b), s.Not(s.AtMost(a, s.Add(b, c)))))
			holds = func(v *Values) bool { return earlier(v) && (aAt(v) == bAt(v) || aAt(v) > bAt(v)+cAt(v)) }
		}
		values, answer := s.Find(f)
		answers[answer]++
		if answer == Found {
			require.True(t, holds(&values) && max(values[0], values[1], values[2]) <= 4, "seed %d", seed)
		}
		for i := uint64(0); i < 125 && answer == Never; i++ {
			require.False(t, holds(&Values{i % 5, i / 5 % 5, i / 25}), "seed %d", seed)
		}
	}
	require.Greater(t, min(answers[Found], answers[Never]), 100)
	require.Less(t, answers[Unknown], 25)
}

func TestNoAnswerWithoutWork(t *testing.T) {
	s := New([MaxVariables]uint64{4, 4}, 3)
	_, answer := s.Find(s.Equal(Variable(0), Variable(1)))
	require.Equal(t, Unknown, answer)
}
