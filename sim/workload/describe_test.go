package workload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func described(t *testing.T, requests string) string {
	text, err := mustRead(t, opening+requests+"end").Describe()
	require.NoError(t, err)
	return text
}

func TestDescribeGivesTheMixTheSizesAndTheOrder(t *testing.T) {
	require.Equal(t, `mix: 50% read, 20% write (50% of them durable), 10% flush, 10% write-zeroes, 10% discard
read sizes: 4 KiB (40%), 512 bytes (20%), 8 KiB (20%); from 512 bytes to 4 MiB
read order: 50% start where the one before ended, 75% continue one of the last 8 streams
write sizes: all 4 KiB
write order: 100% start where the one before ended, 100% continue one of the last 8 streams
`, described(t, "read 0 8\nwrite 64 8\nread 8 8\nflush\nread 900 16\nwrite 72 8 durable\nread 16 1\nread 17 8192\nwrite-zeroes 0 8\ndiscard 0 99999\n"))

	require.Equal(t, "mix: 100% flush\n", described(t, "flush\n"))
	require.Equal(t, "mix: <1% read, >99% flush\nread sizes: all 1.5 KiB\nread order: there is only one\n",
		described(t, strings.Repeat("flush\n", 999)+"read 0 3\n"))

	_, err := new(Workload).Describe()
	require.ErrorIs(t, err, errNotMade)
}

func TestDescribeFollowsOnlyAFewStreams(t *testing.T) {
	for streams, want := range map[int]string{maxStreams: "98%", maxStreams + 1: "0%"} {
		var requests strings.Builder
		for i := range 50 * streams {
			fmt.Fprintf(&requests, "read %d 8\n", i%streams*100_000+i/streams*8)
		}
		require.Contains(t, described(t, requests.String()), "read order: 0% start where the one before ended, "+want+" continue")
	}
}
