package campaign

import (
	"context"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// hooked is a driver with something done before each event, or to each proposal.
type hooked struct {
	driver.Driver
	driver.Sender
	onEvent    func(driver.Event, driver.Sender)
	onProposal func(*hooked, *driver.Proposal)
	printed    string
}

func (h *hooked) Handle(event driver.Event, out driver.Sender) {
	if h.Sender = out; h.onEvent != nil {
		h.onEvent(event, out)
	}
	h.Driver.Handle(event, h)
}

func (h *hooked) Propose(original *driver.Proposal) {
	p := *original
	if h.onProposal != nil {
		h.onProposal(h, &p)
	}
	h.Sender.Propose(&p)
}

func (h *hooked) Stderr() string { return h.printed }

func withDriver(factory driver.Factory) sim.Options {
	return sim.Options{Driver: "odd", Drivers: map[string]driver.Factory{"odd": factory}}
}

func withHook(before func(driver.Event, driver.Sender)) sim.Options {
	return withDriver(func() driver.Driver {
		return &hooked{Driver: reference.New(), onEvent: before, printed: "last \xff words"}
	})
}

// hanging blocks its driver until the test ends, and calls reached first.
func hanging(t *testing.T, reached func()) sim.Options {
	return withHook(func(driver.Event, driver.Sender) {
		reached()
		<-t.Context().Done()
	})
}

func mustRun(t *testing.T, config Config) *Summary {
	summary, err := Run(t.Context(), config)
	require.NoError(t, err)
	return summary
}

func TestAHangIsNamedByItsSeed(t *testing.T) {
	summary := mustRun(t, Config{Sim: hanging(t, func() {}), FirstSeed: 41, Seeds: 100, Jobs: 1, HangAfter: 200 * time.Millisecond})
	require.Equal(t, sim.Violation, summary.Verdict)
	require.Equal(t, []Failure{{Check: check.Livelock, Seed: 41, Runs: 1, Message: "seed 41 hangs: its run had not ended after 200ms"}}, summary.Failures)
}

func TestACampaignThatASlowRunCutShortIsNoPass(t *testing.T) {
	// The first run to begin outlasts HangAfter. One that begins later keeps the campaign waiting until both are over.
	const hangAfter = 600 * time.Millisecond
	var runs atomic.Int64
	slow := check.Custom{Name: "slow", New: func(*trace.Setup) func(trace.Entry) error {
		time.Sleep(map[int64]time.Duration{1: hangAfter * 4 / 3, 2: hangAfter * 3 / 4, 3: hangAfter * 3 / 4}[runs.Add(1)])
		return func(trace.Entry) error { return nil }
	}}
	summary := mustRun(t, Config{Sim: sim.Options{CustomChecks: []check.Custom{slow}}, FirstSeed: 1, Seeds: 100, Jobs: 2, HangAfter: hangAfter})
	require.True(t, summary.Verdict != sim.Pass || summary.Runs == 100, "%d runs passed for 100", summary.Runs)
}

func TestARunThatOutlastsAnInterruptionIsNoViolation(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	summary, err := Run(ctx, Config{Sim: hanging(t, interrupt), FirstSeed: 41, Seeds: 100, Jobs: 1})
	require.NoError(t, err)
	require.Equal(t, sim.Inconclusive, summary.Verdict)
	require.Equal(t, []string{"seed 41: still running 1s after the interruption", "it was interrupted"}, summary.Inconclusive)
}

func TestANondeterministicDriverIsReported(t *testing.T) {
	var dispatched atomic.Bool
	summary := mustRun(t, Config{FirstSeed: repeatEvery, Seeds: 1, Sim: withHook(func(event driver.Event, out driver.Sender) {
		if dispatch, ok := event.(*driver.Dispatch); ok && !dispatched.Swap(true) {
			out.Observe(dispatch.Request)
		}
	})})
	require.Equal(t, sim.Inconclusive, summary.Verdict)
	require.Regexp(t, "^seed 128: .*not deterministic", summary.Inconclusive[0])
}

func TestExercisingNothingIsNoPass(t *testing.T) {
	summary := mustRun(t, Config{Seeds: 1, Shard: Shard{2, 2}})
	require.Equal(t, sim.Inconclusive, summary.Verdict)
	require.Equal(t, []string{"the shard holds none of the seeds"}, summary.Inconclusive)

	idle := Summary{Runs: 10}
	idle.setVerdict(new(sim.Options), nil)
	require.Equal(t, sim.Inconclusive, idle.Verdict)

	none, err := Replay(t.Context(), nil, ReplayConfig{})
	require.NoError(t, err)
	require.Equal(t, sim.Inconclusive, none.Verdict)
}

func TestAPanicDoesNotEndTheCampaign(t *testing.T) {
	var made atomic.Int32
	summary := mustRun(t, Config{FirstSeed: 1, Seeds: 10, Jobs: 1, Sim: withDriver(func() driver.Driver {
		if made.Add(1) == 1 {
			panic("out of order")
		}
		return reference.New()
	})})
	require.Equal(t, []uint64{10, 1}, []uint64{summary.Runs, summary.FailedRuns})
	require.Equal(t, check.Panic, summary.Failures[0].Check)
	require.Regexp(t, "out of order.*did not fail again", summary.Failures[0].Message)

	summary = mustRun(t, Config{FirstSeed: 3, Seeds: 1, Sim: sim.Options{MoreChecks: func(*trace.Trace) []check.Violation { panic("in a check") }}})
	require.Equal(t, []string{"seed 3: the simulator panicked: in a check"}, summary.Inconclusive)
}

func TestShardsPartitionTheSeeds(t *testing.T) {
	for _, first := range []uint64{0, 5, math.MaxUint64 - 6} {
		for count := uint64(1); count < 10; count++ {
			var offsets []uint64
			for index := range count {
				config := Config{FirstSeed: first, Seeds: 7, Shard: Shard{index + 1, count}}
				for i := range uint64(10) {
					if seed, ok := config.seed(i); ok {
						offsets = append(offsets, seed-first)
					}
				}
			}
			require.ElementsMatch(t, []uint64{0, 1, 2, 3, 4, 5, 6}, offsets)
		}
	}
}

func TestFailuresAreTheSameForAnyJobsAndReplay(t *testing.T) {
	weak := corpustest.Spec(t, "iommu-only")
	config := Config{Sim: sim.Options{Spec: weak}, FirstSeed: 1, Seeds: 12, Jobs: 1, OutDir: t.TempDir()}
	serial := mustRun(t, config)
	config.Jobs = 5
	parallel := mustRun(t, config)
	parallel.Elapsed = serial.Elapsed
	require.Equal(t, serial, parallel)

	require.NotEmpty(t, serial.Failures)
	files, err := os.ReadDir(config.OutDir)
	require.NoError(t, err)
	require.Len(t, files, len(serial.Failures))
	for _, failure := range serial.Failures {
		script, err := scenario.ReadFile(failure.Path)
		require.NoError(t, err)
		result, err := sim.Run(script, sim.Options{})
		require.NoError(t, err)
		require.Equal(t, failure.Message, result.Broke(failure.Check).Message)
	}
}

func TestAnInterruptedReplayLeavesTheScenarioUnderWay(t *testing.T) {
	flush := []scenario.Step{{Verb: scenario.Flush, Request: 1}}
	quick := &scenario.Scenario{File: "quick", Steps: flush}
	stuck := &scenario.Scenario{File: "stuck", Steps: flush, Drivers: []scenario.Driver{{ID: 1, Name: "odd"}}}
	ctx, interrupt := context.WithCancel(t.Context())
	summary, err := Replay(ctx, []*scenario.Scenario{quick, stuck, quick}, ReplayConfig{Sim: hanging(t, interrupt)})
	require.NoError(t, err)
	require.True(t, summary.Interrupted)
	require.Equal(t, sim.Inconclusive, summary.Verdict)
	require.Equal(t, []Case{{File: "quick", Verdict: sim.Pass}, {File: "stuck", Verdict: sim.Inconclusive, Note: "stuck: it had not ended"}}, summary.Cases)
}

func ExampleRun() {
	summary, err := Run(context.Background(), Config{FirstSeed: 1, Seeds: 10})
	fmt.Println(summary.Verdict, summary.Runs, err)
	// Output: pass 10 <nil>
}
