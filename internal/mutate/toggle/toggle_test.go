package toggle

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Skipping a run is sound only if a mutant that is not marked as affected gives the real result.
func TestEachSwitchIsItsMutantAndIsFeltWhereTheyDiffer(t *testing.T) {
	t.Cleanup(func() { active, Affected = 0, nil })
	for a := range 3 {
		for b := range 3 {
			for i, c := range []struct {
				toggled       func() any
				real, mutated any
			}{
				{func() any { return Less(1, a, b) }, a < b, a <= b},
				{func() any { return AtMost(1, a, b) }, a <= b, a < b},
				{func() any { return Greater(1, a, b) }, a > b, a >= b},
				{func() any { return AtLeast(1, a, b) }, a >= b, a > b},
				{func() any { return Force(1, true, a == b) }, a == b, true},
				{func() any { return Force(1, false, a == b) }, a == b, false},
				{func() any { return Min(1, a, b) }, min(a, b), b},
				{func() any { return Max(0, a, b) }, max(a, b), a},
				{func() any { return Shift(1, -1, uint8(a)) }, uint8(a), uint8(a) - 1},
				{func() any { return Narrow(1, 16, uint32(a)<<15) }, uint32(a) << 15, uint32(uint16(a << 15))},
				{func() any { return Narrow(1, 16, int32(a)<<14) }, int32(a) << 14, int32(int16(a << 14))},
			} {
				active, Affected = -1, make([]bool, 3)
				assert.Equal(t, c.real, c.toggled(), i)
				assert.Equal(t, c.real != c.mutated, Affected[1], i)
				active = 1
				assert.Equal(t, c.mutated, c.toggled(), i)
			}
		}
	}
}
