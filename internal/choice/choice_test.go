package choice

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// These are SplitMix64's first outputs from the state 0.
func TestSeededStreamNeverChanges(t *testing.T) {
	s := Seed(0)
	require.Equal(t, []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f}, []uint64{s.Uint64(), s.Uint64(), s.Uint64()})

	s = Seed(0)
	require.Zero(t, s.Below(1), "spends nothing")
	require.Equal(t, uint64(0xe2), s.Below(256))
	require.Equal(t, 10+0x6, s.Between(10, 25))
	require.Equal(t, "a", Pick(&s, "a", "b"))
	require.True(t, s.OneIn(2))
}

func TestTheZeroSourceGivesThePlainestAnswers(t *testing.T) {
	var s Source
	require.Zero(t, s.Uint64())
	require.Equal(t, 5, s.Between(5, 9))
	require.False(t, s.OneIn(2))
	require.Equal(t, "first", Pick(&s, "first", "second"))
}

func TestDecisionsCoverTheirRangeEvenly(t *testing.T) {
	s, counts := Seed(1), map[int]int{}
	for range 5000 {
		counts[s.Between(-2, 2)]++
		require.False(t, s.OneIn(0))
		require.True(t, s.OneIn(1))
	}
	require.InDeltaMapValues(t, map[int]int{-2: 1000, -1: 1000, 0: 1000, 1: 1000, 2: 1000}, counts, 100)
}
