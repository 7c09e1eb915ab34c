package drivers

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyMessagesThatNoCommandAccountsForAreWaste(t *testing.T) {
	for pending, excess := range map[int]string{64: "", 1: "over 500000 messages that led to no command"} {
		var set Set
		m := &Message{From: &Driver{set: &set, external: true}}
		for range 10_000 {
			m.charge(3*64, 0) // a look, a lost race and another look at each of 64 requests
			m.Committed(new(Assignment), 0, pending)
		}
		require.Equal(t, excess, set.flood.excess())
	}
}
