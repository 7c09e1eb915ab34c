package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// parse takes a scenario without its first line.
func parse(t *testing.T, text string) *scenario.Scenario {
	t.Helper()
	script, err := scenario.Parse("test", []byte("doorbell-scenario 1\n"+text))
	require.NoError(t, err)
	return script
}

func run(t *testing.T, text string, options sim.Options) *sim.Result {
	t.Helper()
	result, err := sim.Run(parse(t, text), options)
	require.NoError(t, err)
	return result
}

func requirePass(t *testing.T, result *sim.Result, context ...any) {
	t.Helper()
	require.Empty(t, result.Violations, context...)
	require.Empty(t, result.Inconclusive, context...)
	require.Equal(t, sim.Pass, result.Verdict, context...)
}

// eventsOf returns a trace's events of one type, with their times.
func eventsOf[E trace.Event](t *trace.Trace) (events []E) {
	for _, entry := range t.Entries {
		if event, ok := entry.Event.(E); ok {
			events = append(events, event)
		}
	}
	return events
}
