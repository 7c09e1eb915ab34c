package seed

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// newHostile returns a scheduler that may make any move, in a run that has just begun.
func newHostile(t *testing.T, transcript *scenario.Scenario) *Scheduler {
	var e engine.Engine
	require.NoError(t, e.Begin(new(scenario.Scenario), engine.Config{Spec: spec.NVMe(), Counts: new(coverage.Counts), Scripted: true}, nil))
	source, moves := choice.Seed(1), adversary.Moves()
	return &Scheduler{
		run: schedule.NewStepper(&e, transcript), source: &source, options: schedule.Options{Moves: moves},
		mix: generate.Mix{MoveOdds: 1}, moves: movePlan{moves: moves, drivers: 1},
	}
}

// An endless move could cut a discard of 2^33 blocks into pieces of 7.
func TestAMoveOnAHugeDiscardComesToAnEnd(t *testing.T) {
	hasEndlessMove := func(blocks uint64) bool {
		var transcript scenario.Scenario
		s := newHostile(t, &transcript)
		for s.submitted = 1; s.submitted < eraRequests; s.submitted++ {
			s.armMoves(&scenario.Step{Verb: scenario.Discard, Request: scenario.RequestID(s.submitted), Blocks: blocks}, 0)
		}
		return slices.ContainsFunc(transcript.Steps, func(step scenario.Step) bool { return step.Always })
	}
	require.True(t, hasEndlessMove(8))
	require.False(t, hasEndlessMove(1<<33+7))
}

func TestNoStallIsArmedPastTheAllowanceOfHostileMessages(t *testing.T) {
	s := newHostile(t, nil)
	draw := func() (stalls, others int) {
		for range 1000 {
			step, drawn := s.drawMove(&driver.Dispatch{Request: 1, Op: driver.Write, Blocks: 8})
			if move, _ := adversary.Lookup(step.Name); drawn && move.Stalls() {
				stalls++
			} else if drawn {
				others++
			}
		}
		return stalls, others
	}
	// The run has had no hostile message, so this many requests leave an allowance of exactly none.
	s.submitted = -baseHostileMessages / hostileMessagesPerRequest
	stalls, _ := draw()
	require.Positive(t, stalls)
	s.submitted--
	stalls, others := draw()
	require.Zero(t, stalls)
	require.Positive(t, others)
}
