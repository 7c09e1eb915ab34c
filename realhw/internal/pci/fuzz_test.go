package pci

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzBDF holds an address, which becomes part of a path, to one plain spelling.
func FuzzBDF(f *testing.F) {
	for _, address := range []string{"0000:01:00.0", "AF:1f.7", "10000:01:00.0", "../01:00.0"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		bdf, err := ParseBDF(address)
		if err != nil {
			return
		}
		require.Empty(t, strings.Trim(bdf, "0123456789abcdef:."))
		again, err := ParseBDF(bdf)
		require.NoError(t, err)
		require.Equal(t, bdf, again)
	})
}
