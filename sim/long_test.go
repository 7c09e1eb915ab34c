package sim_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

func longRun(requests int, discard bool) sim.Options {
	return sim.Options{Shape: sim.Shape{Requests: requests}, DiscardTrace: discard}
}

func TestDiscardingTheTraceChangesNoRun(t *testing.T) {
	t.Parallel()
	keeping, discarding := newSimulator(t), newSimulator(t)
	for seed := range testenv.Scale[uint64](6, 40) {
		want := keeping.runSeed(seed, longRun(10_000, false))
		got := discarding.runSeed(seed, longRun(10_000, true))
		requirePass(t, got, "seed %d", seed)
		require.Nil(t, got.Trace)
		require.Equal(t, want.Digest, got.Digest, "seed %d", seed)
		require.Equal(t, want.Coverage, got.Coverage, "seed %d", seed)
	}
}

// failsAtRequest is a custom check that fails when the request is submitted, but only in the first runsLeft runs.
func failsAtRequest(id trace.RequestID, runsLeft int) []check.Custom {
	return []check.Custom{{Name: "late", New: func(*trace.Setup) func(trace.Entry) error {
		runsLeft--
		return func(entry trace.Entry) error {
			if submit, ok := entry.Event.(*trace.Submit); ok && submit.Request == id && runsLeft >= 0 {
				return errors.New("that request was submitted")
			}
			return nil
		}
	}}}
}

func TestALongRunThatFailsHasItsTraceAndScenario(t *testing.T) {
	t.Parallel()
	options := longRun(1_000_000, true)
	options.CustomChecks = failsAtRequest(5000, math.MaxInt)
	simulator := newSimulator(t)
	result := simulator.runSeed(1, options)
	assert.Contains(t, result.Trace.Lines(result.Broke("late").Entries)[0], "r5000 ")
	assert.Less(t, result.Coverage.Requests, uint64(6000), "it stops soon after the violation")

	steps := simulator.scenario(1, options)
	replayed := simulator.run(steps, options)
	assert.Equal(t, result.Digest, replayed.Digest)
	assert.NotNil(t, replayed.Trace)
}

func TestAViolationThatDoesNotRecurIsNoPass(t *testing.T) {
	options := longRun(5000, true)
	options.CustomChecks = failsAtRequest(10, 1)
	result := newSimulator(t).runSeed(1, options)
	assert.Equal(t, sim.Violation, result.Verdict)
	assert.True(t, result.Nondeterministic)
}
