package simtest

import (
	"github.com/leanovate/gopter"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

// tapeBytesPerSize makes gopter's default size of 100 about twenty requests.
const tapeBytesPerSize = 6

// Scenarios generates values of type *scenario.Scenario, with moves, faults and
// crashes, and shrinks them with [Shrinker]. Under the options every step of each
// can happen. It panics if the options are malformed.
func Scenarios(options sim.Options) gopter.Gen {
	return func(parameters *gopter.GenParameters) *gopter.GenResult {
		tape := make([]byte, parameters.Rng.Intn(tapeBytesPerSize*max(parameters.MaxSize, 0)+1))
		for i := range tape {
			tape[i] = byte(parameters.NextUint64())
		}
		script, err := new(sim.Simulator).TapeScenario(tape, options)
		if err != nil {
			panic(err)
		}
		return gopter.NewGenResult(script, Shrinker(options))
	}
}

// Shrinker offers smaller forms of a *scenario.Scenario: fewer requests, fewer steps,
// plainer settings and smaller numbers. Each has a request, and only steps that can
// happen under the options. Expectations are dropped.
func Shrinker(options sim.Options) gopter.Shrinker {
	options.Lenient, options.Checks.SkipLinearizability = true, true
	return func(value any) gopter.Shrink {
		var simulator sim.Simulator
		next := shrink.Candidates(value.(*scenario.Scenario))
		return func() (any, bool) {
			for candidate := next(); candidate != nil; candidate = next() {
				if prune(&simulator, candidate, options) {
					return candidate, true
				}
			}
			return nil, false
		}
	}
}

// prune drops the steps that an edit left with nothing to do, and reports whether a scenario remains.
func prune(simulator *sim.Simulator, script *scenario.Scenario, lenient sim.Options) bool {
	// Each pass but the last drops a step.
	for {
		result, err := simulator.Run(script, lenient)
		if err != nil || result.Coverage.Requests == 0 {
			return false
		}
		if len(result.Skipped) == 0 {
			return true
		}
		script.Steps = schedule.Without(script.Steps, result.Skipped)
	}
}
