//go:build unix

package regen

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/spec"
)

// under returns a loop whose reference driver is really gated.
func under(t *testing.T, s *spec.Spec, generator string, gateOf func(string) gateFunc) *loop {
	l := testLoop(t, generator, gateOf)
	l.Spec, l.gateReference = s, newLoop(Config{}).gateReference
	return l
}

func withoutFUA(t *testing.T) *spec.Spec { return editedSpec(t, "fua in 0 .. req.durable", "fua = 0") }

func TestABadSpecificationIsBlamed(t *testing.T) {
	for want, s := range map[string]*spec.Spec{
		// The reference driver has all its commands refused under this one, so only a hostile driver shows the harm.
		"it breaks the check refinement: ":            editedSpec(t, "lba = req.lba + req.progress", "lba = req.lba + req.progress + 1"),
		"it breaks the check durability: ":            corpustest.Spec(t, "no-durability"),
		"it is outside the envelope, in legibility: ": editedSpec(t, "op = FLUSH\n    slot in queue.free\n    joined in 0 .. 63\n  outcome\n    ok -> req.done", "op = READ\n    slot in queue.free\n  outcome\n    ok -> req.done"),
	} {
		l := under(t, s, "exit 1", nil)
		result := mustRun(t, l)
		assert.Equal(t, sim.Violation, result.Verdict)
		assert.Equal(t, "spec", result.Blame)
		assert.Contains(t, result.Message, want)
		assert.Empty(t, result.Rounds)
		assert.NoDirExists(t, filepath.Join(l.OutDir, blueprintFolder))
		assert.Contains(t, textOf(t, result), result.Failures[0].String())
		assert.ErrorContains(t, new(Blueprint).Follow(l.OutDir), "that run stopped before it wrote one")
	}
}

func TestAStricterSpecificationGoesToTheGenerator(t *testing.T) {
	l := under(t, withoutFUA(t), buggyThenGood, func(text string) gateFunc {
		return func(ctx context.Context, config gate.Config) (*gate.Result, error) {
			config.Soak = 1
			return gate.Run(ctx, map[string]driver.Factory{"buggy\n": reference.New, "good\n": batcher.New}[text], config)
		}
	})
	result := mustRun(t, l)
	assert.Equal(t, sim.Violation, result.Reference.Verdict)
	require.Equal(t, []Outcome{FailedGate, Passed}, outcomesOf(result))
	assert.Contains(t, result.Rounds[0].Message, "for fua, which must be 0")
	assert.Contains(t, textOf(t, result), "the specification is stricter than the reference driver")

	l = under(t, withoutFUA(t), "exit 1", nil)
	require.NoError(t, l.Plan.Bounds.Speed.Set("min-speedup", "2"))
	result = mustRun(t, l)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Empty(t, result.Rounds, "no driver could have been held to that bound")

	l = under(t, withoutFUA(t), "exit 1", nil)
	l.Plan, l.Workload = Plan{Improve: "p99-latency", MinGain: 2}, testLog(t, 256)
	assert.Contains(t, mustRun(t, l).Message, "no earlier driver can be timed")
}

func TestASpecificationIsBlamedWhenAGeneratedDriverShowsItsFault(t *testing.T) {
	result := mustRun(t, under(t, withoutFUA(t), writeGood, func(string) gateFunc {
		return func(context.Context, gate.Config) (*gate.Result, error) {
			return &gate.Result{Verdict: sim.Violation, Failures: []gate.Failure{{Check: "durability", Message: "a write was lost"}}}, nil
		}
	}))
	assert.Len(t, result.Rounds, 1)
	assert.Equal(t, "the specification is to blame, since it breaks the check durability: a write was lost", result.Message)
}
