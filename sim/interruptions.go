package sim

import (
	"slices"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Interruptions returns the scenario once for each event in it and each way to
// strike there: a crash of the mediator, a power cut that loses all it may, and
// one that keeps and tears by a pattern. Run them with [Options].Lenient, since
// the steps after a crash may no longer be possible.
func (s *Simulator) Interruptions(script *scenario.Scenario, options Options) ([]*scenario.Scenario, error) {
	options.Lenient = true
	if _, err := s.Run(script, options); err != nil {
		return nil, err
	}
	var variants []*scenario.Scenario
	for event := range s.run.engine.View().PointsPassed() {
		patterns := choice.Seed(uint64(event))
		for _, strike := range []scenario.Step{
			{Verb: scenario.Crash},
			{Verb: scenario.PowerCut},
			{Verb: scenario.PowerCut, Keep: patterns.Uint64(), Tear: patterns.Uint64(), LogBytes: patterns.Between(1, 200), ZeroFill: patterns.OneIn(2)},
		} {
			strike.Name, strike.Skip = fault.Anywhere.String(), event
			variant := *script
			variant.Steps = slices.Concat([]scenario.Step{strike}, script.Steps)
			variants = append(variants, &variant)
		}
	}
	return variants, nil
}
