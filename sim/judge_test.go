package sim_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// noFlushes is a user's own check.
var noFlushes = sim.Options{MoreChecks: func(t *trace.Trace) []check.Violation {
	for _, submit := range eventsOf[*trace.Submit](t) {
		if submit.Op == trace.Flush {
			return []check.Violation{{Check: "No-Flush", Message: "there was a flush"}}
		}
	}
	return nil
}}

func TestASessionRunsAUsersCheck(t *testing.T) {
	session, err := sim.OpenSession(scenario.Scenario{}, noFlushes, [32]byte{})
	require.NoError(t, err)
	defer session.Close()
	window, err := session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Discard, Blocks: 1}}})
	require.NoError(t, err)
	requirePass(t, window)
	window, err = session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Flush}}})
	require.NoError(t, err)
	assert.Equal(t, sim.Violation, window.Verdict)
	assert.NotNil(t, window.Broke("No-Flush"))
}

func TestViolatesTakesAUsersCheck(t *testing.T) {
	for text, want := range map[string]sim.Verdict{
		"violates No-Flush\nflush r1\n":    sim.Pass,
		"violates No-Flush\nread r1 0 1\n": sim.Inconclusive,
		"violates misspelt\nflush r1\n":    sim.Violation,
	} {
		script := parse(t, text)
		summary, err := campaign.Replay(t.Context(), []*scenario.Scenario{script}, campaign.ReplayConfig{Sim: noFlushes})
		require.NoError(t, err)
		assert.Equal(t, want, summary.Verdict, text)
		_, err = sim.Run(script, sim.Options{})
		assert.ErrorContains(t, err, "no check named")
	}
}

func TestASavedTraceInWhichTheDriveFailedACommandIsNoPass(t *testing.T) {
	saved := run(t, "fault r1 error\nwrite r1 0 8\nfinish r1\n", sim.Options{}).Trace
	requirePass(t, sim.Judge(saved))

	saved.Entries = slices.DeleteFunc(saved.Entries, func(entry trace.Entry) bool {
		_, isFault := entry.Event.(*trace.Fault)
		return isFault
	})
	broken := sim.Judge(saved).Broke("commands")
	require.NotNil(t, broken)
	assert.Equal(t, check.BlameDevice, broken.Blame)
}

func TestInjectedFaultsAreNotTakenForTheDrivesOwn(t *testing.T) {
	simulator := newSimulator(t)
	for seed := range uint64(500) {
		result := simulator.runSeed(seed, sim.Options{})
		require.Empty(t, sim.Judge(result.Trace).Violations, seed)
	}
}

// The hold is the mediator's duty: a trace in which it is not kept, or is kept too soon, fails.
func TestTheChecksCountTheFallbacksLostRaces(t *testing.T) {
	script, err := scenario.ReadFile("../corpus/scenarios/availability/fallback-keeps-a-slot.scenario")
	require.NoError(t, err)
	result := newSimulator(t).run(script, sim.Options{})
	requirePass(t, result)
	for _, races := range []int{3, 5} {
		result.Trace.Setup.MaxLostRaces = races
		assert.Equal(t, sim.Violation, sim.Judge(result.Trace).Verdict, races)
	}
}

var panics, _ = adversary.Define(adversary.Definition{Name: "panics", Summary: "Has a bug.", Rewrite: func(*adversary.Attack) { panic("oops") }})

func TestABugInAUsersMoveIsNoPassAndBlamesNoDriver(t *testing.T) {
	for _, hosted := range []string{"", "hosted"} {
		result := run(t, "driver d1 reference "+hosted+"\nmove r1 "+panics.String()+"\nwrite r1 0 1\n", sim.Options{})
		assert.Equal(t, sim.Inconclusive, result.Verdict, result.Violations)
		assert.Contains(t, strings.Join(result.Inconclusive, "\n"), "oops")
	}
	_, err := sim.RunSeed(1, sim.Options{Moves: adversary.Moves()[:1]})
	assert.ErrorContains(t, err, "must come from adversary.Define")
}

func TestASavedFailureOfAUsersCheckIsRefusedWithoutIt(t *testing.T) {
	options := sim.Options{CustomChecks: failsAtRequest(2, math.MaxInt)}
	summary, err := campaign.Run(t.Context(), campaign.Config{Seeds: 1, Sim: options, OutDir: t.TempDir()})
	require.NoError(t, err)
	saved, err := scenario.ReadFile(summary.Failures[0].Path)
	require.NoError(t, err)
	assert.NotNil(t, newSimulator(t).run(saved, options).Broke("late"))
	_, err = sim.Run(saved, sim.Options{})
	assert.ErrorContains(t, err, `needs the custom check "late"`)
}
