package tracebuf

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestKeptValuesSurviveGrowth(t *testing.T) {
	var r Recorder
	first, side := r.Unmaps.Keep(trace.Unmap{Address: 1}), r.Bytes.KeepAll([]byte("ab"))
	next := r.Bytes.KeepAll([]byte("cd"))
	for range 1000 {
		r.Unmaps.Keep(trace.Unmap{Address: 2})
	}
	require.Equal(t, trace.IOVA(1), first.Address)
	require.Equal(t, "abx", string(append(side, 'x')))
	require.Equal(t, "cd", string(next))
}

func TestASecondRunAllocatesNothing(t *testing.T) {
	var r Recorder
	require.Zero(t, testing.AllocsPerRun(1, func() {
		r.Reset()
		for range 100 {
			r.Add(r.Doorbells.Keep(trace.Doorbell{Side: r.Bytes.KeepAll([]byte("side"))}))
		}
	}))
	require.Len(t, r.Trace.Entries, 100)
}

func TestValuesOfAnySizeStayApart(t *testing.T) {
	var r Recorder
	for _, sizes := range [][]int{{1, 3000, 1, 1 << 20, 7}, {1 << 20, 2047, 2, 1}} {
		r.Reset()
		var kept [][]byte
		for i, size := range sizes {
			kept = append(kept, r.Bytes.KeepAll(bytes.Repeat([]byte{byte(i)}, size)))
		}
		for i, size := range sizes {
			require.Equal(t, size, bytes.Count(kept[i], []byte{byte(i)}))
		}
	}
}

func TestANewValueHasNothingOfTheLastRun(t *testing.T) {
	var r Recorder
	r.Unmaps.New().Address = 1
	r.Reset()
	require.Zero(t, *r.Unmaps.New())
}

func TestTheMemoryOfAHugeRunGoesWithTheNextSmallOne(t *testing.T) {
	var r Recorder
	for range 100_000 {
		r.Add(r.Proposes.New())
	}
	r.Reset()
	require.NotEmpty(t, r.Proposes.chunks)
	r.Add(r.Proposes.New())
	r.Reset()
	require.Empty(t, r.Proposes.chunks)
	require.Zero(t, cap(r.Trace.Entries))
}
