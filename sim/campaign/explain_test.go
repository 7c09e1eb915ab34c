package campaign

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// withOffByOne has a driver make an LBA one too high whenever isWrong says so.
func withOffByOne(isWrong func(*driver.Proposal) bool) sim.Options {
	options := withDriver(func() driver.Driver {
		return &hooked{Driver: elevator.New(), onProposal: func(h *hooked, p *driver.Proposal) {
			if p.Command.PRP1() != 0 && p.Command.Opcode() <= 2 && isWrong(p) {
				p.Command.SetLBA(p.Command.LBA() + 1)
				h.printed = "one too high"
			}
		}}
	})
	options.Shape.Honest = true
	return options
}

// requireShortRecording requires that the failure's file shows it with one request, and with no driver.
func requireShortRecording(t *testing.T, f Failure) {
	t.Helper()
	saved, err := scenario.Parse("saved", []byte(f.Scenario.String()))
	require.NoError(t, err, f.Message)
	result, err := sim.Run(saved, sim.Options{})
	require.NoError(t, err)
	require.NotNil(t, result.Broke(check.Progress), "%v", saved)
	require.Empty(t, result.Inconclusive)
	require.Equal(t, f.Evidence.Trace.Digest(), result.Digest)
	require.Len(t, slices.DeleteFunc(saved.Steps, func(s scenario.Step) bool { return !s.Verb.Submits() }), 1, "%v", f.Scenario)
}

func TestAFailureThatComesOnlyOnceReplaysAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 12 {
		// A few in a row, since a proposal that lost a race is not held against the driver.
		var proposals atomic.Int64
		once := 1 + random.Int64N(40)
		options := withOffByOne(func(*driver.Proposal) bool { return proposals.Add(1)/4 == once })
		summary := mustRun(t, Config{Sim: options, FirstSeed: 1, Seeds: 15, Jobs: 1})
		require.Len(t, summary.Failures, 1)
		require.True(t, summary.Failures[0].Nondeterministic)
		require.Contains(t, summary.Failures[0].Scenario.Comment, "not deterministic")
		require.Equal(t, "one too high", summary.Failures[0].Stderr, "it is that of the instance that was wrong")
		requireShortRecording(t, summary.Failures[0])
	}
}

func TestADeterministicDriverShrinksLiveAndIsRecorded(t *testing.T) {
	options := withOffByOne(func(p *driver.Proposal) bool { return p.Command.Blocks() > 2 })
	summary := mustRun(t, Config{Sim: options, FirstSeed: 1, Seeds: 8})
	require.Len(t, summary.Failures, 1)
	found := summary.Failures[0]
	require.False(t, found.Nondeterministic)
	require.Equal(t, "one too high", found.Stderr)
	requireShortRecording(t, found)
	require.Zero(t, found.Scenario.Steps[0].LBA, "only a live driver can be asked about other numbers")

	fixed := withOffByOne(func(*driver.Proposal) bool { return false })
	result, err := sim.Run(found.Scenario, fixed)
	require.NoError(t, err)
	require.Equal(t, sim.Pass, result.Verdict, "a driver of the recorded name runs in the recording's place")

	result, err = sim.Run(found.Scenario, options)
	require.NoError(t, err)
	explained, err := Explain(found.Scenario, result, options, check.Progress)
	require.NoError(t, err)
	requireShortRecording(t, explained)
	_, err = Explain(found.Scenario, result, options, check.Order)
	require.ErrorContains(t, err, "did not break order")
}

func TestAHangIsShrunkWithoutWaitingForItAgain(t *testing.T) {
	var hangs atomic.Int64
	options := withOffByOne(func(*driver.Proposal) bool {
		hangs.Add(1)
		panic(&confine.Failure{Kind: confine.Hang, Detail: "no answer"})
	})
	script, err := scenario.Parse("three", []byte("doorbell-scenario 1\ndriver d1 odd\nflush r1\nflush r2\nwrite r3 0 1\n"))
	require.NoError(t, err)
	options.Shape = sim.Shape{}
	result, err := sim.Run(script, options)
	require.NoError(t, err)
	f, err := Explain(script, result, options, check.Progress)
	require.NoError(t, err)
	requireShortRecording(t, f)
	require.False(t, f.Nondeterministic)
	require.EqualValues(t, 1, hangs.Load())
}
