// Package shrink makes a failing scenario short, while the same check stays broken.
package shrink

import (
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// maxEvents bounds the work in simulated events, not in time, so that a scenario
// shrinks to the same text on every machine.
const maxEvents = 3_000_000

// Scenario returns the shortest scenario it finds that breaks the named check,
// with the same party to blame and no new reason to be inconclusive. It returns
// nil if the scenario does not break it.
//
// A recorded driver that the options supply runs live, and its recording is left out of
// the result. One that is played back cannot answer new questions, so then things are only taken away.
func Scenario(failing *scenario.Scenario, options sim.Options, broken check.Name) (*scenario.Scenario, error) {
	s := shrinker{options: options, broken: broken, best: *failing, eventsLeft: maxEvents}
	s.forgetLiveDrivers()
	result, err := s.simulator.Run(&s.best, options)
	if err != nil || result.Broke(broken) == nil {
		return nil, err
	}
	s.blame, s.doubts = result.Broke(broken).Blame, subjects(result.Inconclusive)
	isPlayedBack := len(s.best.Recorded) > 0
	if isPlayedBack {
		s.original = result.Broke(broken)
		s.isolate(scenario.RequestID(result.Broke(broken).Request))
	}
	for improved := true; improved && s.eventsLeft > 0; improved = s.improved {
		s.improved = false
		s.dropKindsOfStep()
		s.dropRequests()
		s.dropSteps()
		if isPlayedBack {
			s.simplifyRecording()
		} else {
			s.simplifySetting()
			s.simplifySteps()
		}
	}
	s.original = nil
	s.renumber()
	return &s.best, nil
}

type shrinker struct {
	simulator sim.Simulator
	options   sim.Options
	broken    check.Name
	blame     check.Blame
	// original is the violation that a recording must go on showing, or nil.
	original *check.Violation
	// doubts are the subjects on which the original was inconclusive.
	doubts []string

	best       scenario.Scenario
	improved   bool
	eventsLeft int
}

// try changes a copy of the best scenario, and keeps it if it still fails.
func (s *shrinker) try(change func(*scenario.Scenario)) bool {
	candidate := s.best
	candidate.Steps, candidate.Drivers = slices.Clone(s.best.Steps), slices.Clone(s.best.Drivers)
	candidate.Messages = slices.Clone(s.best.Messages)
	change(&candidate)
	dropOrphanedMessages(&candidate)
	if s.eventsLeft <= 0 || same(&candidate, &s.best) {
		return false
	}
	// Taking one step away may leave later ones with nothing to do. They go too.
	result := s.run(&candidate)
	if result != nil && len(result.Skipped) > 0 {
		for _, i := range slices.Backward(result.Skipped) {
			candidate.Steps = slices.Delete(candidate.Steps, i, i+1)
		}
		result = s.run(&candidate)
	}
	if result == nil || len(result.Skipped) > 0 || s.raisesDoubt(&candidate) {
		return false
	}
	s.best, s.improved = candidate, true
	return true
}

// raisesDoubt runs the scenario as its reader will, with every check, and reports
// whether it is inconclusive on some subject that the original was not.
func (s *shrinker) raisesDoubt(candidate *scenario.Scenario) bool {
	result, err := s.simulator.Run(candidate, s.options)
	if err != nil {
		return true
	}
	s.eventsLeft -= len(result.Trace.Entries)
	return slices.ContainsFunc(subjects(result.Inconclusive), func(subject string) bool { return !slices.Contains(s.doubts, subject) })
}

// subjects cuts each reason at its colon, after which come numbers that shrinking changes.
func subjects(reasons []string) []string {
	cut := make([]string, len(reasons))
	for i, reason := range reasons {
		cut[i], _, _ = strings.Cut(reason, ":")
	}
	return cut
}

func same(a, b *scenario.Scenario) bool {
	return a.Device == b.Device && a.Mediator == b.Mediator && slices.Equal(a.Drivers, b.Drivers) && slices.Equal(a.Steps, b.Steps) &&
		slices.EqualFunc(a.Messages, b.Messages, func(a, b scenario.Message) bool { return a.Cue == b.Cue })
}

// run returns nil unless the scenario is well-formed and fails in the same way.
func (s *shrinker) run(candidate *scenario.Scenario) *sim.Result {
	options := s.options
	options.Lenient = true
	options.Checks.SkipLinearizability = s.broken != check.Linearizability
	s.eventsLeft -= len(candidate.Steps)
	result, err := s.simulator.Run(candidate, options)
	if err != nil {
		return nil
	}
	s.eventsLeft -= len(result.Trace.Entries)
	if violation := result.Broke(s.broken); violation == nil || violation.Blame != s.blame || s.original != nil && !alike(violation, s.original) {
		return nil
	}
	return result
}
