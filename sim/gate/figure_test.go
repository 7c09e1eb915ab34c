package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGainIsAboveOneWhicheverWayIsBetter(t *testing.T) {
	assert.Equal(t, 4.0, Figure("requests-per-second").Gain(8000, 2000))
	assert.Equal(t, 0.25, Figure("p99-latency").Gain(8000, 2000))
	flushes := Figure("flushes-per-request")
	assert.Equal(t, []float64{1e6, 1, 0}, []float64{flushes.Gain(0, 0.5), flushes.Gain(0, 0), flushes.Gain(0.5, 0)})
}

func TestAFigureIsNamedAsItsBoundIs(t *testing.T) {
	measures := &SpeedMeasures{Latency: map[string]Latency{"read": {Mean: time.Microsecond, P99: time.Millisecond}}}
	value, err := Figure("read-p99-latency").Of(measures)
	require.NoError(t, err)
	assert.Equal(t, "1ms", Figure("read-p99-latency").Text(value))
	_, err = Figure("fuel-per-request").Of(measures)
	assert.ErrorContains(t, err, "only a wasm module has fuel")
	assert.ErrorContains(t, Figure("max-p99-latency").Validate(), "is no figure of speed")
}
