package growth

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
)

type subject struct {
	wide          uint64
	fixed, cycles uint32
	inner         []struct{ count int32 }
	kept          map[int]bool
	passedIn      any
}

func TestOnlyANarrowFieldThatKeepsGrowingIsNamed(t *testing.T) {
	for _, perUse := range []int32{0, 3} {
		s := &subject{fixed: 7, inner: make([]struct{ count int32 }, 2)}
		var samples [Looks]Sample
		for i := range samples {
			uses := 64 << i
			s.wide, s.cycles, s.inner[1].count = uint64(uses), uint32(uses%200), perUse*int32(uses)
			samples[i] = Take(reflect.ValueOf(s))
		}
		if field := NarrowCount(samples); perUse == 0 {
			require.Empty(t, field)
		} else {
			require.Contains(t, field, ".count")
		}
	}
}

func TestItemsCountWhatIsHeldAndNotWhatWasPassedIn(t *testing.T) {
	s := &subject{kept: map[int]bool{}}
	before := Take(reflect.ValueOf(s), reflect.ValueOf(s)).Items
	s.kept[1], s.inner, s.passedIn = true, make([]struct{ count int32 }, 5), make([]int, 100)
	require.Equal(t, before+6, Take(reflect.ValueOf(s)).Items)
}
