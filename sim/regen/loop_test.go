//go:build unix

package regen

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/spec"
)

// mender starts with two faults, and removes only the one that the feedback names.
const mender = `cd "$DOORBELL_DRIVER"
	[ -e driver.wasm ] || printf 'protection\nhints\n' >driver.wasm
	field=$(sed -n 's/^  field  *//p' "$DOORBELL_FEEDBACK" | head -n 1)
	grep -v -x "$field" driver.wasm >mended; mv mended driver.wasm`

func TestAGeneratorThatNeedsTheFeedbackConverges(t *testing.T) {
	l := testLoop(t, mender, realGate)
	result := mustRun(t, l)
	require.Equal(t, []Outcome{FailedGate, FailedGate, Passed}, outcomesOf(result), textOf(t, result))
	assert.Equal(t, sim.Pass, result.Verdict)
	assert.Equal(t, result.Rounds[2].FreshSeed, result.Rounds[2].Gate.Settings.FirstSeed)

	assert.Equal(t, "protection\nhints\n", texttest.ReadFile(t, l.OutDir, "round-01/driver/driver.wasm"))
	assert.Equal(t, "hints\n", texttest.ReadFile(t, l.OutDir, "round-02/driver/driver.wasm"))
	assert.Empty(t, texttest.ReadFile(t, result.Accepted.Path))
	feedback := texttest.ReadFile(t, l.OutDir, "round-02", feedbackFile)
	assert.Contains(t, feedback, "protection = 0 (by default)")
	assert.NotContains(t, feedback, l.OutDir)

	var stored Result
	require.NoError(t, json.Unmarshal([]byte(texttest.ReadFile(t, l.OutDir, resultFile)), &stored))
	assert.Equal(t, result.Accepted, stored.Accepted)
}

func TestTheSameGeneratorFailsWithoutIt(t *testing.T) {
	l := testLoop(t, "DOORBELL_FEEDBACK=/dev/null; "+mender, realGate)
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{FailedGate, FailedGate, FailedGate}, outcomesOf(result))
	assert.Equal(t, sim.Violation, result.Verdict)
	assert.Equal(t, "generator", result.Blame)
	assert.NoDirExists(t, l.path(acceptedFolder))
}

func TestOnlyFreshSeedsAccept(t *testing.T) {
	// Round 1 fits the first seeds. Round 2 fits all but those that round 1 failed on.
	var firsts []uint64
	l := testLoop(t, `echo $DOORBELL_ROUND >"$DOORBELL_DRIVER/driver.wasm"`, func(round string) gateFunc {
		return verdictIf(func(c gate.Config) bool {
			firsts = append(firsts, c.FirstSeed)
			return c.FirstSeed == firstSeed || round == "3\n" || round == "2\n" && c.FirstSeed != firsts[1]
		})
	})
	result := mustRun(t, l)
	require.Equal(t, []Outcome{FailedFreshSeeds, FailedGate, Passed}, outcomesOf(result))
	shown, fresh := result.Rounds[0].FreshSeed, result.Rounds[2].FreshSeed
	assert.Equal(t, []uint64{1, shown, 1, shown, 1, shown, fresh}, firsts)
	assert.Greater(t, max(shown, fresh)-min(shown, fresh), l.Seeds)
}

func TestThePlansBoundsAreEnforced(t *testing.T) {
	l := testLoop(t, `: >"$DOORBELL_DRIVER/driver.wasm"`, realGate)
	l.Rounds, l.Plan.Bounds.MeanLatency = 1, time.Nanosecond
	l.Plan.Load.Pending = 4
	require.NoError(t, l.Plan.Bounds.Speed.Set("min-speedup", "2"))
	l.gateReference = verdictIf(func(c gate.Config) bool { return c.Bounds == gate.Bounds{} })
	result := mustRun(t, l)
	require.Equal(t, []Outcome{FailedGate}, outcomesOf(result))
	assert.Equal(t, gate.Bound, result.Failures[0].Check)
	feedback := string(l.workspace()[feedbackFile])
	for _, want := range []string{"speed: speedup: 1.000 is under 2.000", "queued in the device", "4 pending"} {
		assert.Contains(t, feedback, want)
	}
}

func editedSpec(t *testing.T, old, with string) *spec.Spec {
	require.Contains(t, spec.NVMe().Source(), old)
	s, err := spec.Compile("edited.spec", []byte(strings.ReplaceAll(spec.NVMe().Source(), old, with)))
	require.NoError(t, err)
	return s
}

func TestAProposedSpecIsShownAndNeverApplied(t *testing.T) {
	l := testLoop(t, `cd "$DOORBELL_BLUEPRINT"; cp nvme.spec driver/seen; : >driver/driver.wasm
		sed 's/gaps = 0/gaps = any/' nvme.spec >proposed.spec
		case $DOORBELL_ROUND in
		2) mv proposed.spec nvme.spec; echo easy >README.md; rm -r helper/device ;;
		3) printf 'operation \033[2J' >proposed.spec ;;
		esac`, func(string) gateFunc {
		return verdictIf(func(c gate.Config) bool { return c.Spec != nil })
	})
	result := mustRun(t, l)
	require.Equal(t, sim.Violation, result.Verdict)
	for _, round := range result.Rounds[:2] {
		assert.Contains(t, texttest.ReadFile(t, round.Folder, "proposed.diff"), "the change only loosens")
		assert.Contains(t, texttest.ReadFile(t, round.Proposal.Path), "gaps = any")
	}
	assert.Equal(t, spec.NVMe().Source(), texttest.ReadFile(t, l.OutDir, "round-03/driver/seen"))
	assert.Equal(t, spec.NVMe().Source(), texttest.ReadFile(t, l.OutDir, blueprintFolder, specFile))
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-03", feedbackFile), "edits to the blueprint were ignored: README.md, helper/device/nvme/")
	text := textOf(t, result)
	assert.Contains(t, text, "DISCARD: gaps = any")
	assert.Contains(t, text, "it does not compile: proposed.spec:1:")
	assert.NotContains(t, text, "\x1b")
}

func TestLinksLeadNowhere(t *testing.T) {
	private := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(private, moduleFile), []byte("good\n"), 0o666))
	t.Setenv("PRIVATE", private)
	l := testLoop(t, `cd "$DOORBELL_BLUEPRINT"
		case $DOORBELL_ROUND in
		1) ln -s "$PRIVATE/driver.wasm" driver/driver.wasm; ln -s "$PRIVATE/driver.wasm" proposed.spec ;;
		2) rm -r driver; ln -s "$PRIVATE" driver; mkfifo proposed.spec ;;
		3) rm -r "$DOORBELL_BLUEPRINT"; ln -s "$PRIVATE" "$DOORBELL_BLUEPRINT" ;;
		esac`, passIfGood)
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{NoDriver, NoDriver, NoDriver}, outcomesOf(result))
	for _, round := range result.Rounds {
		assert.Nil(t, round.Proposal)
		assert.NoFileExists(t, filepath.Join(round.Folder, driverFolder, moduleFile))
	}
	assert.Equal(t, "good\n", texttest.ReadFile(t, private, moduleFile))
}

func TestAFailedGeneratorLosesNoFeedback(t *testing.T) {
	l := testLoop(t, `case $DOORBELL_ROUND in
		1) echo first >"$DOORBELL_DRIVER/driver.wasm" ;;
		2) `+writeGood+`; echo out of credit >&2; exit 9 ;;
		3) yes ;;
		4) cat ;;
		esac`, passIfGood)
	l.Rounds = 4
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{FailedGate, GeneratorFailed, GeneratorFailed, FailedGate}, outcomesOf(result))
	assert.Equal(t, "out of credit\n", texttest.ReadFile(t, l.OutDir, "round-02", logFile))
	stdin := texttest.ReadFile(t, l.OutDir, "round-04", logFile)
	for _, want := range []string{"# Write an NVMe driver", "operation WRITE", "type Hello struct", "\nfirst\n", "printing more than 16 MiB", "stall: it stalls"} {
		assert.Contains(t, stdin, want)
	}
}

func TestASlowGeneratorIsStopped(t *testing.T) {
	l := testLoop(t, "sleep 600", passIfGood)
	l.Rounds, l.Timeout = 1, time.Millisecond
	assert.Equal(t, "the generator was stopped after 1ms", mustRun(t, l).Rounds[0].Message)
}

func TestAnInterruptKeepsTheRound(t *testing.T) {
	scratch, ready := t.TempDir(), filepath.Join(t.TempDir(), "ready")
	l := testLoop(t, writeGood+`; : >"$READY"; sleep 600`, passIfGood)
	t.Setenv("READY", ready)
	t.Setenv("TMPDIR", scratch)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		for ctx.Err() == nil && !exists(ready) {
			time.Sleep(time.Millisecond)
		}
		interrupt()
	}()
	result, err := l.run(ctx)
	require.NoError(t, err)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Equal(t, []Outcome{Unfinished}, outcomesOf(result))
	assert.Equal(t, "good\n", texttest.ReadFile(t, l.OutDir, "round-01/driver/driver.wasm"))
	assert.FileExists(t, l.path(resultFile))
	assert.NoError(t, os.Remove(scratch), "the scratch folder is left")
}

func TestAnUndecidedGateAcceptsNothing(t *testing.T) {
	l := testLoop(t, writeGood, func(string) gateFunc {
		return func(context.Context, gate.Config) (*gate.Result, error) {
			return &gate.Result{Verdict: sim.Inconclusive}, nil
		}
	})
	result := mustRun(t, l)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Nil(t, result.Accepted)
}

func TestTheMachinesLackIsNotTheGenerators(t *testing.T) {
	l := testLoop(t, writeGood, nil)
	l.open = func(context.Context, string) (*candidate, error) { return nil, confine.ErrUnavailable }
	result, err := l.run(t.Context())
	assert.ErrorIs(t, err, confine.ErrUnavailable)
	assert.Equal(t, []Outcome{Unfinished}, outcomesOf(result))
}

func TestEarlierRunsAreNeverOverwritten(t *testing.T) {
	first := testLoop(t, writeGood, passIfGood)
	mustRun(t, first)
	before := texttest.ReadFile(t, first.OutDir, resultFile)
	_, err := Run(t.Context(), first.Config)
	assert.ErrorContains(t, err, "is not empty")
	assert.Equal(t, before, texttest.ReadFile(t, first.OutDir, resultFile))

	previous, err := ReadPrevious(first.OutDir)
	require.NoError(t, err)
	assert.Equal(t, spec.NVMe().Source(), previous.Source())
}
