package check

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got table[int]
	for range 10 {
		got.reset()
		want := map[tableKey]int{}
		for step := range 3000 {
			key := tableKey{random.Uint64N(100) << 12, random.Uint64N(3)}
			value, found := got.get(key)
			wantValue, wantFound := want[key]
			require.True(t, value == wantValue && found == wantFound && got.count == len(want), "step %d", step)
			if random.IntN(2) == 0 {
				got.put(key, step)
				want[key] = step
			} else {
				got.remove(key)
				delete(want, key)
			}
		}
	}
}
