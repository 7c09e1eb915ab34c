package sim

import (
	"iter"

	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/scenario"
)

// RunSteps runs a scenario's setting with steps that are made as it goes, with no trace and no read-back.
// The steps must be well-formed and number their requests in order. Those that cannot happen are skipped,
// and the run ends soon after it has broken a check. It is for Doorbell's own packages, not for users.
func (s *Simulator) RunSteps(setting *scenario.Scenario, steps iter.Seq[*scenario.Step], options Options) (*Result, error) {
	if err := options.resolve(setting); err != nil {
		return nil, err
	}
	options.Checks.FlatMemory = true
	if err := s.run.begin(setting, &options, engine.Config{DiscardTrace: true, Windows: true}); err != nil { // it is all one window
		return nil, err
	}
	for step := range steps {
		if _ = s.run.engine.Do(step); s.run.engine.View().Over() || s.run.checker.Failed() {
			break
		}
	}
	s.run.engine.Finish()
	return s.run.conclude(new(Result)), nil
}
