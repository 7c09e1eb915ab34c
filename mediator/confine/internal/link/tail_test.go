package link

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATailKeepsTheEndInBoundedMemory(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var tail Tail
	var all []byte
	for range 500 {
		b := make([]byte, random.IntN(1<<random.IntN(16)))
		_, _ = source.Read(b)
		n, err := tail.Write(b)
		require.NoError(t, err)
		require.Equal(t, len(b), n)
		all = append(all, b...)
		require.Equal(t, string(all[max(len(all)-TailBytes, 0):]), tail.String())
		require.LessOrEqual(t, cap(tail.kept), 3*TailBytes)
	}
}
