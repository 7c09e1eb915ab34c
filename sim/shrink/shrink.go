// Package shrink makes a failing scenario short, while the same check stays broken. Call [Scenario].
//
// It tries one edit at a time and keeps those after which the run still fails: first whole kinds of
// step are dropped, then requests, then single steps, and then settings and numbers are made plainer.
// It goes round until nothing helps. A user's own checks and moves are kept like the built-in ones.
package shrink

import (
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/playback"
	"github.com/doorbell/doorbell/sim/internal/schedule"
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
	return With(new(sim.Simulator).Run, nil, failing, options, broken)
}

// With is [Scenario] with the function that does each run, and one that ends the search by returning false,
// which may be nil. It is for Doorbell's own packages, not for users.
func With(simulate func(*scenario.Scenario, sim.Options) (*sim.Result, error), canGoOn func() bool, failing *scenario.Scenario, options sim.Options, broken check.Name) (*scenario.Scenario, error) {
	options.DiscardTrace = false // the work is counted in trace entries
	s := shrinker{simulate: simulate, canGoOn: canGoOn, options: options, broken: broken, best: *failing, eventsLeft: maxEvents}
	s.forgetLiveDrivers()
	result, err := s.simulate(&s.best, options)
	if err != nil || result.Broke(broken) == nil {
		return nil, err
	}
	s.blame, s.undecided = result.Broke(broken).Blame, subjects(result.Inconclusive)
	if len(s.best.Recorded) > 0 {
		s.original = result.Broke(broken)
		s.isolate(scenario.RequestID(result.Broke(broken).Request))
	}
	for improved := true; improved && s.eventsLeft > 0; improved = s.improved {
		s.improved = false
		s.tryEverything()
	}
	s.original = nil
	s.renumber()
	return &s.best, nil
}

// Candidates returns a function that gives each of the scenarios that the shrinker would try first, the largest
// cuts first, and then nil. It runs none of them. It is for Doorbell's own packages, not for users.
func Candidates(script *scenario.Scenario) (next func() *scenario.Scenario) {
	s := shrinker{best: *script, eventsLeft: maxEvents, onlyList: true}
	s.tryEverything()
	return func() (candidate *scenario.Scenario) {
		for ; candidate == nil && len(s.listed) > 0; s.listed = s.listed[1:] {
			candidate = s.changed(s.listed[0])
		}
		return candidate
	}
}

type shrinker struct {
	simulate func(*scenario.Scenario, sim.Options) (*sim.Result, error)
	canGoOn  func() bool
	options  sim.Options
	broken   check.Name
	blame    check.Blame
	// original is the violation that a recording must go on showing, or nil.
	original *check.Violation
	// undecided are the subjects on which the original was inconclusive.
	undecided []string

	best       scenario.Scenario
	improved   bool
	eventsLeft int

	// With onlyList, try adds each change to listed and keeps none.
	onlyList bool
	listed   []func(*scenario.Scenario)
}

func (s *shrinker) tryEverything() {
	s.try(plainSpec)
	// Steps that reuse ids depend on each other, and so are harder to drop.
	s.try(plainClient)
	s.try(plainController)
	s.dropKindsOfStep()
	s.dropRequests()
	s.dropSteps()
	s.dropMembers()
	if len(s.best.Recorded) > 0 {
		s.simplifyRecording()
	} else {
		s.simplifySetting()
		s.simplifySteps()
	}
}

// changed returns a copy of the best scenario with a change, or nil if that makes no difference.
func (s *shrinker) changed(change func(*scenario.Scenario)) *scenario.Scenario {
	c, best := s.best, &s.best
	c.Steps, c.Drivers, c.Messages = slices.Clone(c.Steps), slices.Clone(c.Drivers), slices.Clone(c.Messages)
	change(&c)
	playback.DropOrphans(&c)
	if c.Spec == best.Spec && c.Device == best.Device && c.Mediator == best.Mediator && slices.Equal(c.Drivers, best.Drivers) && slices.Equal(c.Steps, best.Steps) &&
		slices.EqualFunc(c.Messages, best.Messages, func(a, b scenario.Message) bool { return a.Cue == b.Cue }) {
		return nil
	}
	return &c
}

// try changes a copy of the best scenario, and keeps it if it still fails.
func (s *shrinker) try(change func(*scenario.Scenario)) bool {
	if s.onlyList {
		s.listed = append(s.listed, change)
	}
	if s.onlyList || s.eventsLeft <= 0 {
		return false
	}
	candidate := s.changed(change)
	if candidate == nil {
		return false
	}
	// Taking one step away may leave later ones with nothing to do. They go too.
	result := s.run(candidate)
	if result != nil && len(result.Skipped) > 0 {
		candidate.Steps = schedule.Without(candidate.Steps, result.Skipped)
		result = s.run(candidate)
	}
	if result == nil || len(result.Skipped) > 0 || s.isLessConclusive(candidate) {
		return false
	}
	s.best, s.improved = *candidate, true
	return true
}

// isLessConclusive runs the scenario as its reader will, with every check, and reports
// whether it is inconclusive on some subject that the original was not.
func (s *shrinker) isLessConclusive(candidate *scenario.Scenario) bool {
	result, err := s.simulate(candidate, s.options)
	if err != nil {
		return true
	}
	s.eventsLeft -= len(result.Trace.Entries)
	return slices.ContainsFunc(subjects(result.Inconclusive), func(subject string) bool { return !slices.Contains(s.undecided, subject) })
}

// subjects cuts each reason at its colon, after which come numbers that shrinking changes.
func subjects(reasons []string) []string {
	cut := make([]string, len(reasons))
	for i, reason := range reasons {
		cut[i], _, _ = strings.Cut(reason, ":")
	}
	return cut
}

// run returns nil unless the scenario is well-formed and fails in the same way.
func (s *shrinker) run(candidate *scenario.Scenario) *sim.Result {
	if s.canGoOn != nil && !s.canGoOn() {
		s.eventsLeft = 0
		return nil
	}
	options := s.options
	options.Lenient = true
	options.Checks.SkipLinearizability = s.broken != check.Linearizability
	s.eventsLeft -= len(candidate.Steps)
	result, err := s.simulate(candidate, options)
	if err != nil {
		return nil
	}
	s.eventsLeft -= len(result.Trace.Entries)
	if violation := result.Broke(s.broken); violation == nil || violation.Blame != s.blame || s.original != nil && !alike(violation, s.original) {
		return nil
	}
	return result
}
