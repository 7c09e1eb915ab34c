package seed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

func TestNoStallIsArmedPastTheAllowanceOfHostileMessages(t *testing.T) {
	var e engine.Engine
	require.NoError(t, e.Begin(new(scenario.Scenario), engine.Config{Spec: spec.NVMe(), Counts: new(coverage.Counts)}, nil))
	source, moves := choice.Seed(1), adversary.Moves()
	s := Scheduler{run: schedule.NewStepper(&e, nil), source: &source, options: schedule.Options{Moves: moves}, moves: movePlan{moves: moves}}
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
