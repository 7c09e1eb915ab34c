package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

// overwritten has 100 writes of blocks 0 to 7, and then request 101 reads the given data.
func overwritten(data ...trace.Run) *trace.Trace {
	t := &trace.Trace{Setup: trace.Setup{Initial: trace.Zeros}}
	for request := trace.RequestID(1); request <= 100; request++ {
		t.Add(0, &trace.Submit{Request: request, Op: trace.Write, Blocks: 8})
		t.Add(0, &trace.Result{Request: request, Outcome: trace.OK, Done: 8})
	}
	t.Add(0, &trace.Submit{Request: 101, Op: trace.Read, Blocks: 8})
	t.Add(0, &trace.Result{Request: 101, Outcome: trace.OK, Done: 8, Data: data})
	return t
}

func TestTimelineFindsTheBlockThatWasMisread(t *testing.T) {
	right := trace.Run{Blocks: 5, Content: trace.Stamp, Writer: 100}
	for value, wrong := range map[string]trace.Run{
		"request 99's data":            {Blocks: 3, Content: trace.Stamp, Writer: 99, LBA: 5},
		"request 100's data for LBA 1": {Blocks: 3, Content: trace.Stamp, Writer: 100, LBA: 1},
		"zeros":                        {Blocks: 3, Content: trace.Zeros},
	} {
		timelines := Timelines(overwritten(right, wrong), Violation{Request: 101})
		require.Len(t, timelines, 1)
		timeline := timelines[0]
		assert.True(t, timeline.Illegal, value)
		assert.EqualValues(t, 5, timeline.LBA)
		assert.Len(t, timeline.Operations, timelineOpsBefore+2)
		assert.Equal(t, 101, len(timeline.Operations)+timeline.LeftOut)
		culprit := slices.IndexFunc(timeline.Operations, func(op Operation) bool { return op.Culprit })
		assert.Equal(t, value, timeline.Operations[culprit].Value)
	}
}

func TestTimelineOfASoundHistory(t *testing.T) {
	sound := overwritten(trace.Run{Blocks: 8, Content: trace.Stamp, Writer: 100})
	assert.False(t, Timelines(sound, Violation{Request: 101})[0].Illegal)
	assert.Empty(t, Timelines(sound, Violation{}))
}
