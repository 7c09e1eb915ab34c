package hashtable

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got Table[int]
	for range 10 {
		got.Reset(0)
		want := map[Key]int{}
		for step := range 3000 {
			key := Key{random.Uint64N(100) << 12, random.Uint64N(3)}
			value, found := got.Get(key)
			wantValue, wantFound := want[key]
			require.True(t, value == wantValue && found == wantFound && got.count == len(want), "step %d", step)
			if random.IntN(2) == 0 {
				got.Put(key, step)
				want[key] = step
			} else {
				got.Remove(key)
				delete(want, key)
			}
		}
	}
}
