package record

import (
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
