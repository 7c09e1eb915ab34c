package sim

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// scribe takes the steps of a run that no scenario gave, and writes down those
// that happened. Such a run changes the world through steps alone, which is why
// its transcript replays exactly.
type scribe struct {
	world *world
	// transcript is nil when nobody wants one.
	transcript *scenario.Scenario
	// step is the one being taken. bare is one that only ever has a verb and a
	// request, as most do: a whole step is too large to copy each time.
	step, bare scenario.Step
}

// begin starts the run and its transcript from a setting.
func (s *scribe) begin(setting scenario.Scenario, options Options, transcript *scenario.Scenario) error {
	if s.transcript = transcript; transcript != nil {
		steps := transcript.Steps[:0]
		*transcript = setting
		transcript.Steps = append(steps, setting.Steps...)
		if source := options.Spec.Source(); source != spec.NVMe().Source() {
			transcript.Spec = source
		}
	}
	err := s.world.begin(&setting, options)
	s.world.scripted = transcript != nil
	return err
}

func (s *scribe) do(step scenario.Step) {
	s.step = step
	s.attempt(&s.step)
}

func (s *scribe) doOn(verb scenario.Verb, r *request) {
	s.bare.Verb, s.bare.Request = verb, scenario.RequestID(r.id)
	s.attempt(&s.bare)
}

// attempt takes a step. One that cannot happen has changed nothing, and is left out of the transcript.
func (s *scribe) attempt(step *scenario.Step) {
	if s.world.do(step) == nil && s.transcript != nil {
		s.write(step)
	}
}

func (s *scribe) write(step *scenario.Step) {
	s.transcript.Steps = append(s.transcript.Steps, *step)
	s.world.stepIndex++
}

// skipTo is a Wait step until a time by which no timer is due, so that only the clock moves.
func (s *scribe) skipTo(then time.Duration) {
	now := &s.world.recorder.Now
	if then <= *now {
		return
	}
	if s.transcript != nil {
		s.write(&scenario.Step{Verb: scenario.Wait, Duration: then - *now})
	}
	*now = then
}

// deliverNext delivers the oldest message about a request, if there is one.
func (s *scribe) deliverNext(r *request) {
	if m := r.lane.head; m != nil && m.isPropose {
		s.doOn(scenario.Propose, r)
	} else if m != nil {
		s.doOn(scenario.Observe, r)
	}
}

// end lets the run play out, and takes what never struck out of the transcript.
func (s *scribe) end() {
	s.world.finale()
	for _, unsprung := range slices.Backward(s.world.ambushes.indices()) {
		s.transcript.Steps = slices.Delete(s.transcript.Steps, unsprung, unsprung+1)
	}
}
