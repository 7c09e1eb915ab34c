package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/driver"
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
	return newSimulator(t).run(parse(t, text), options)
}

// testSimulator is a Simulator whose errors fail the test.
type testSimulator struct {
	sim.Simulator
	t *testing.T
}

func newSimulator(t *testing.T) *testSimulator { return &testSimulator{t: t} }

func (s *testSimulator) run(script *scenario.Scenario, options sim.Options) *sim.Result {
	s.t.Helper()
	result, err := s.Run(script, options)
	require.NoError(s.t, err)
	return result
}

func (s *testSimulator) runSeed(seed uint64, options sim.Options) *sim.Result {
	s.t.Helper()
	result, err := s.RunSeed(seed, options)
	require.NoError(s.t, err, "seed %d", seed)
	return result
}

func (s *testSimulator) scenario(seed uint64, options sim.Options) *scenario.Scenario {
	s.t.Helper()
	script, err := s.Scenario(seed, options)
	require.NoError(s.t, err, "seed %d", seed)
	return script
}

// requireReplay requires that a scenario's text alone, run with no options, repeats a run.
func (s *testSimulator) requireReplay(want *sim.Result, text string, context ...any) {
	s.t.Helper()
	script, err := scenario.Parse("saved", []byte(text))
	require.NoError(s.t, err, context...)
	got := s.run(script, sim.Options{})
	require.Equal(s.t, want.Inconclusive, got.Inconclusive, context...)
	require.Equal(s.t, want.Digest, got.Digest, context...)
}

// driverFunc is a driver of the test's own.
type driverFunc func(driver.Event, driver.Sender)

func (f driverFunc) Handle(event driver.Event, out driver.Sender) { f(event, out) }

// asMine offers a driver under the name "mine".
func asMine(d driver.Driver) map[string]driver.Factory {
	return map[string]driver.Factory{"mine": func() driver.Driver { return d }}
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
