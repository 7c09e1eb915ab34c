package simtest

import (
	"iter"
	"slices"

	"github.com/leanovate/gopter"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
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
		script := value.(*scenario.Scenario)
		edits := editsOf(script)
		return func() (any, bool) {
			for len(edits) > 0 {
				candidate := *script
				candidate.Steps = slices.Clone(script.Steps)
				edits[0](&candidate)
				if edits = edits[1:]; differs(&candidate, script) && prune(&simulator, &candidate, options) {
					return &candidate, true
				}
			}
			return nil, false
		}
	}
}

func differs(a, b *scenario.Scenario) bool {
	return len(a.Drivers) != len(b.Drivers) || a.Device != b.Device || a.Mediator != b.Mediator || !slices.Equal(a.Steps, b.Steps)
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
		for _, i := range slices.Backward(result.Skipped) {
			script.Steps = slices.Delete(script.Steps, i, i+1)
		}
	}
}

// edit makes a scenario smaller, or leaves it as it is.
type edit func(*scenario.Scenario)

// editsOf puts the largest cuts first.
func editsOf(script *scenario.Scenario) []edit {
	var requests []scenario.RequestID
	for _, step := range script.Steps {
		if step.Verb.Submits() {
			requests = append(requests, step.Request)
		}
	}
	edits := []edit{without(func(s scenario.Step) bool { return !s.Verb.Submits() })}
	for start, end := range chunks(len(requests)) {
		edits = append(edits, without(func(s scenario.Step) bool { return slices.Contains(requests[start:end], s.Request) }))
	}
	for start, end := range chunks(len(script.Steps)) {
		edits = append(edits, func(c *scenario.Scenario) { c.Steps = slices.Delete(c.Steps, start, end) })
	}
	edits = append(edits, withOneDriver,
		func(c *scenario.Scenario) { c.Mediator = scenario.Mediator{} },
		func(c *scenario.Scenario) { c.Device = scenario.Device{} },
	)
	for i := range script.Steps {
		for _, simplify := range simplifications {
			edits = append(edits, func(c *scenario.Scenario) { simplify(&c.Steps[i]) })
		}
	}
	return edits
}

func without(drop func(scenario.Step) bool) edit {
	return func(c *scenario.Scenario) { c.Steps = slices.DeleteFunc(c.Steps, drop) }
}

func withOneDriver(c *scenario.Scenario) {
	c.Drivers = nil
	for i := range c.Steps {
		if c.Steps[i].Verb.Submits() {
			c.Steps[i].Driver = 0
		}
	}
}

var simplifications = []func(*scenario.Step){
	func(s *scenario.Step) { s.Durable = false },
	func(s *scenario.Step) { s.OffsetBytes, s.Scatter = 0, false },
	func(s *scenario.Step) { s.Times, s.Always = 0, false },
	func(s *scenario.Step) { s.Argument = 0 },
	func(s *scenario.Step) { s.LBA = 0 },
	func(s *scenario.Step) { s.LBA /= 2 },
	func(s *scenario.Step) { s.Blocks -= s.Blocks / 2 },
}

// chunks yields the halves of count things, then the quarters and so on, each from the end.
func chunks(count int) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for size := (count + 1) / 2; size > 0; size /= 2 {
			for end := count; end > 0; end -= size {
				if !yield(max(end-size, 0), end) {
					return
				}
			}
		}
	}
}
