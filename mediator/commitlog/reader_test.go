package commitlog

import (
	"bytes"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestVersion1Sample(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.commitlog")
	require.NoError(t, err)
	require.Equal(t, history(), readAll(t, bytes.NewReader(sample)))
	require.Equal(t, history(), readAll(t, iotest.OneByteReader(bytes.NewReader(sample))))
	require.Equal(t, history(), readAll(t, iotest.DataErrReader(bytes.NewReader(sample))))
	data, _ := written(t, history())
	require.Equal(t, sample, data)

	summary := verified(t, sample)
	require.Equal(t, "b621b484f4a91e1fe288a65e61ef143d42c941c7ac55beac485f2c828c971bd1", summary.Head.String())
	require.Equal(t, Summary{
		Records: 10, Starts: 2, Intents: 5, Outcomes: 2, Dropped: 1,
		InDoubt: 2, LatestInDoubt: []uint64{3, 7}, Bytes: int64(len(sample)), Head: summary.Head,
	}, summary)
}

func TestReaderTellsItsPlace(t *testing.T) {
	data, ends := written(t, history())
	reader := NewReader(bytes.NewReader(slices.Concat(data, []byte("torn"))))
	for n, want := range history() {
		_, err := reader.Next()
		require.NoError(t, err)
		require.EqualValues(t, ends[n+1], reader.Offset())
		if want.Kind == Start {
			require.Equal(t, inDoubtAfter(n), reader.InDoubt())
		} else {
			require.Empty(t, reader.InDoubt())
		}
	}
	for range 2 {
		_, err := reader.Next()
		require.Equal(t, io.EOF, err)
		require.EqualValues(t, len(data), reader.Offset())
		require.EqualValues(t, 4, reader.TornBytes())
		require.Equal(t, inDoubtAfter(len(history())), reader.InDoubt())
	}
}

func TestSummaryListsOnlyTheLatestInDoubt(t *testing.T) {
	data, _ := written(t, slices.Repeat([]Record{{Kind: Start}, {Kind: Intent}}, 1000))
	summary := verified(t, data)
	require.EqualValues(t, 1000, summary.InDoubt)
	require.Len(t, summary.LatestInDoubt, maxListedInDoubt)
	require.EqualValues(t, 2000, summary.LatestInDoubt[maxListedInDoubt-1])
}

func TestVerifyAllocatesNothingPerRecord(t *testing.T) {
	allocations := func(commands int) float64 {
		data := logOfCommands(t, commands)
		return testing.AllocsPerRun(3, func() { verified(t, data) })
	}
	require.Equal(t, allocations(100), allocations(10_000))
}
