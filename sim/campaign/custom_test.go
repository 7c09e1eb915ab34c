package campaign

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

var ownMove, ownMoveErr = adversary.Define(adversary.Definition{
	Name: "namespace-77", Summary: "Names namespace 77", Rewrite: func(a *adversary.Attack) { a.Proposal.Command.SetNamespace(77) },
})

// forbidding returns a check that fails at the first event for which isForbidden is true.
func forbidding[E trace.Event](isForbidden func(E) bool) []check.Custom {
	return []check.Custom{{Name: "own-check", New: func(*trace.Setup) func(trace.Entry) error {
		return func(entry trace.Entry) error {
			if event, ok := entry.Event.(E); ok && isForbidden(event) {
				return errors.New("it is forbidden")
			}
			return nil
		}
	}}}
}

// withOwnParts has a check of the user's own that only a move of the user's own can break.
func withOwnParts(t testing.TB) sim.Options {
	require.NoError(t, ownMoveErr)
	return sim.Options{Moves: []adversary.Move{ownMove}, CustomChecks: forbidding(func(p *trace.Propose) bool { return p.Move == ownMove.String() })}
}

func TestAUsersOwnCheckAndMoveAreFoundShrunkAndReplayed(t *testing.T) {
	config := campaigns(t)["own parts"]
	config.OutDir = t.TempDir()
	summary := mustRun(t, config)
	require.Len(t, summary.Failures, 1)
	saved, err := scenario.ReadFile(summary.Failures[0].Path)
	require.NoError(t, err)
	require.Len(t, saved.Steps, 2, "one request and the move")

	replayed, err := Replay(t.Context(), []*scenario.Scenario{saved}, ReplayConfig{Sim: config.Sim})
	require.NoError(t, err)
	require.Equal(t, "own-check: it is forbidden", replayed.Cases[0].Note)
}

func TestAUsersMoveThatWasNeverMadeIsNoPassInShardsEither(t *testing.T) {
	config := Config{Seeds: 2, Sim: withOwnParts(t)}
	config.Sim.Shape.Honest = true
	whole := mustRun(t, config)
	require.Equal(t, sim.Inconclusive, whole.Verdict)
	require.Equal(t, []string{"namespace-77"}, whole.UnmadeMoves)
	merged, err := Merge([]*Part{runShard(t, config, 1, 1)}, MergeConfig{})
	require.NoError(t, err)
	requireSameReport(t, whole, merged)
}

func TestACheckpointIsForOneSetOfChecksAndMoves(t *testing.T) {
	config := Config{Seeds: 1, Sim: withOwnParts(t), Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
	mustRun(t, config)
	config.Sim.Moves = nil
	_, err := Run(t.Context(), config)
	require.ErrorContains(t, err, `custom moves is "namespace-77", not none`)
	config.Sim.CustomChecks = nil
	_, err = Run(t.Context(), config)
	require.ErrorContains(t, err, `custom checks is "own-check", not none`)
}

func TestALateFailureOfALongRunGetsAShortScenario(t *testing.T) {
	options := sim.Options{Shape: sim.Shape{Requests: 1_000_000, Calm: true, Honest: true}}
	options.CustomChecks = forbidding(func(s *trace.Submit) bool { return s.Request == 5000 })
	found := mustRun(t, Config{FirstSeed: 1, Seeds: 1, Sim: options}).Failures[0]
	require.NotNil(t, found.Evidence, found.Message)
	require.Len(t, found.Scenario.Steps, 1)
}
