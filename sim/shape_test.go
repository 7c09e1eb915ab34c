package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// seedShape is the shape of the run that a seed drew, as its transcript and its trace show it.
type seedShape struct {
	drivers, depth, mostPending, requests               int
	fallback, moves, disruptions, ownLimits, ownBudgets bool
}

func shapeOfSeed(t *testing.T, simulator *testSimulator, seed uint64, shape sim.Shape) (d seedShape) {
	script := simulator.scenario(seed, sim.Options{Shape: shape})
	for _, one := range script.Drivers {
		if d.fallback = one.Fallback; !one.Fallback {
			d.drivers++
		}
	}
	limits, usual := script.Mediator.Filled(), scenario.Mediator{}.Filled()
	d.depth = limits.Depth
	d.ownLimits = limits.Deadline != usual.Deadline || limits.MaxPending != usual.MaxPending
	d.ownBudgets = limits.ProposalBudget < usual.ProposalBudget || limits.ObservationBudget < usual.ObservationBudget || limits.MessageBudget < usual.MessageBudget
	for _, step := range script.Steps {
		d.moves = d.moves || step.Verb == scenario.Move
		// A pattern only picks among what an honest device may do.
		d.disruptions = d.disruptions || step.Verb == scenario.Fault && step.Name != "pattern" || step.Verb == scenario.Crash || step.Verb == scenario.PowerCut
	}

	result := simulator.run(script, sim.Options{})
	requirePass(t, result, "seed %d of %+v", seed, shape)
	d.requests = int(result.Coverage.Requests)
	pending := 0
	for _, entry := range result.Trace.Entries {
		switch entry.Event.(type) {
		case *trace.Submit:
			pending++
		case *trace.Result, *trace.Refusal:
			pending--
		case *trace.Start:
			pending = 0
		}
		d.mostPending = max(d.mostPending, pending)
	}
	return d
}

func TestEachPartOfAShapeFixesWhatIsOtherwiseDrawn(t *testing.T) {
	t.Parallel()
	parts := map[sim.Shape]func(seedShape) bool{
		{Drivers: 5}:    func(d seedShape) bool { return d.drivers == 5 },
		{Depth: 7}:      func(d seedShape) bool { return d.depth == 7 },
		{Window: 3}:     func(d seedShape) bool { return d.mostPending <= 3 },
		{Requests: 5}:   func(d seedShape) bool { return d.requests == 5 },
		{Honest: true}:  func(d seedShape) bool { return !d.moves && !d.fallback },
		{Calm: true}:    func(d seedShape) bool { return !d.disruptions && !d.ownLimits && !d.ownBudgets },
		{Budgets: true}: func(d seedShape) bool { return !d.ownBudgets },
	}
	simulator := newSimulator(t)
	failsUnshaped := map[sim.Shape]bool{}
	for seed := range uint64(16) {
		free := shapeOfSeed(t, simulator, seed, sim.Shape{})
		for shape, holds := range parts {
			shaped := shapeOfSeed(t, simulator, seed, shape)
			assert.True(t, holds(shaped), "seed %d of %+v: %+v", seed, shape, shaped)
			if !holds(free) {
				failsUnshaped[shape] = true
			}
			assert.True(t, shape.Drivers != 0 || shaped.drivers == free.drivers, "%+v changed the drivers", shape)
			assert.True(t, shape.Depth != 0 || shaped.depth == free.depth, "%+v changed the depth", shape)
		}
	}
	require.Len(t, failsUnshaped, len(parts))
}

func TestTheWidestShapeStarvesNoHonestRequest(t *testing.T) {
	t.Parallel()
	for _, drivers := range []int{1, 32} {
		shape := sim.Shape{Drivers: drivers, Depth: driver.MaxSlots, Window: driver.MaxSlots, Requests: 100, Honest: true, Calm: true}
		for seed := range uint64(4) {
			result := newSimulator(t).runSeed(seed, sim.Options{Shape: shape})
			requirePass(t, result, "seed %d", seed)
			require.Equal(t, uint64(shape.Requests), result.Coverage.HonestFinished, "seed %d", seed)
		}
	}
}

func TestAShapeOutOfRangeIsRefused(t *testing.T) {
	for shape, part := range map[sim.Shape]string{
		{Drivers: 33}: "drivers", {Depth: -1}: "depth", {Depth: driver.MaxSlots + 1}: "depth",
		{Window: driver.MaxSlots + 1}: "window", {Requests: scenario.MaxRequestID + 1}: "requests",
	} {
		_, err := sim.RunSeed(1, sim.Options{Shape: shape})
		require.ErrorContains(t, err, "the shape's "+part)
	}
}
