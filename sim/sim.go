// Package sim runs the real mediator and adapter against a modeled controller and
// Byzantine drivers, records what crosses their outside, and checks it.
//
// A run is one goroutine and a virtual clock. Everything that happens in it is a
// [scenario.Step]. A scenario supplies its own steps; a seed or a fuzzer's tape
// decides them as the run unfolds, and they replay to the same trace.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// Verdict is what a run, or many, came to.
type Verdict string

const (
	Pass Verdict = "pass"
	// Violation means that a check failed.
	Violation Verdict = "violation"
	// Inconclusive means that no check failed, but not all was run or judged.
	Inconclusive Verdict = "inconclusive"
)

// Result is a checked run.
type Result struct {
	Verdict Verdict
	// Violations holds the first of each broken check.
	Violations []check.Violation
	// Inconclusive says what could not be run or judged.
	Inconclusive []string
	// Skipped holds the indices of the steps that a lenient run left out, or of
	// the one that made another run inconclusive.
	Skipped []int

	// Transcript is a seeded run on a Drive as a scenario, since the seed may not give that run again.
	Transcript *scenario.Scenario

	// Nondeterministic is set by a campaign that ran the seed twice, and got two traces.
	Nondeterministic bool

	Trace    *trace.Trace
	Digest   uint64
	Coverage *Coverage

	recording func() *scenario.Scenario
	// Played is how much of the options' workload a seeded run submitted.
	Played workload.Played
}

// Broke returns the violation of the named check, or nil. Letter case makes no difference, as in a scenario.
func (r *Result) Broke(name check.Name) *check.Violation {
	for i := range r.Violations {
		if strings.EqualFold(string(r.Violations[i].Check), string(name)) {
			return &r.Violations[i]
		}
	}
	return nil
}

func (r *Result) obstruct(script *scenario.Scenario, index int, obstacle error) {
	step := script.Steps[index]
	r.Inconclusive, r.Skipped = []string{script.Errorf(step.Line, "%v: %v", step, obstacle).Error()}, []int{index}
}

// Run plays a scenario and checks it. An error means that the scenario or the
// options are malformed; what went wrong in the run is in the result.
func Run(s *scenario.Scenario, options Options) (*Result, error) {
	return new(Simulator).Run(s, options)
}

// RunSeed draws a run from a seed and checks it.
func RunSeed(seed uint64, options Options) (*Result, error) {
	return new(Simulator).RunSeed(seed, options)
}

// Simulator does one run after another in the same memory. A result's trace and
// coverage are good until its next run. The zero Simulator is ready to use.
type Simulator struct {
	world   world
	swarm   swarm
	player  tapePlayer
	checker check.Checker
	// transcript is of the last drawn run with a caller's driver.
	transcript scenario.Scenario
}

// Run is like the function [Run].
func (s *Simulator) Run(script *scenario.Scenario, options Options) (*Result, error) {
	if err := errors.Join(options.Validate(), script.Validate()); err != nil {
		return nil, err
	}
	if err := cmp.Or(resolveNames(script, &options), checkInterruptions(script)); err != nil {
		return nil, err
	}
	w := &s.world
	if err := w.begin(script, options); err != nil {
		return nil, err
	}
	w.scripted = true

	result := new(Result)
	for i := 0; i < len(script.Steps) && !w.over; i++ {
		step := &script.Steps[i]
		w.stepIndex = i
		if options.Lenient && step.Verb == scenario.Expect {
			result.Skipped = append(result.Skipped, i)
			continue
		}
		if !options.Lenient && (i == 0 || !script.Steps[i-1].Verb.Submits()) {
			if ahead := w.overPendingLimit(script.Steps[i:]); ahead >= 0 {
				result.obstruct(script, i+ahead, errTooMuchPending)
				break
			}
		}
		if obstacle := w.do(step); obstacle != nil && options.Lenient {
			result.Skipped = append(result.Skipped, i)
		} else if obstacle != nil {
			result.obstruct(script, i, obstacle)
			break
		}
	}
	w.finale()
	for _, unsprung := range w.ambushes.indices() {
		if options.Lenient {
			result.Skipped = append(result.Skipped, unsprung)
		} else if len(result.Inconclusive) == 0 {
			result.obstruct(script, unsprung, errNeverStruck)
		}
	}
	slices.Sort(result.Skipped)
	if options.Lenient {
		w.offerRecording(result, script, result.Skipped)
	} else {
		w.offerRecording(result, script, nil)
	}
	return s.judge(result), nil
}

// RunSeed is like the function [RunSeed].
func (s *Simulator) RunSeed(seed uint64, options Options) (*Result, error) {
	return s.runMix(seed, options, generate.Draw, s.transcriptFor(&options))
}

// Scenario runs a seed, and returns it as a scenario that replays to the same trace.
func (s *Simulator) Scenario(seed uint64, options Options) (*scenario.Scenario, error) {
	script := new(scenario.Scenario)
	if _, err := s.runMix(seed, options, generate.Draw, script); err != nil {
		return nil, err
	}
	return script, nil
}

// runMix draws a run, and writes it to transcript unless that is nil.
func (s *Simulator) runMix(seed uint64, options Options, draw generate.Drawer, transcript *scenario.Scenario) (*Result, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if options.Drive != nil && options.Profile == nil {
		return nil, errors.New("a seeded run on a drive needs the drive's profile")
	}
	if options.Spec == nil {
		options.Spec = spec.NVMe()
	}
	source := choice.Seed(seed)
	mix := drawMix(&source, &options, draw)
	if err := playWorkload(&mix, seed, &options); err != nil {
		return nil, err
	}
	setting := s.swarm.prepare(&s.world, &source, mix, &options)
	if err := s.swarm.begin(setting, options, transcript); err != nil {
		return nil, fmt.Errorf("sim: a drawn setting is unusable: %w", err)
	}
	s.swarm.play()
	result := &Result{Played: s.swarm.mix.Played(s.swarm.submitted)}
	s.world.offerRecording(result, transcript, nil)
	if options.Drive != nil {
		result.Transcript = cmp.Or(result.Recording(), transcript)
	}
	return s.judge(result), nil
}
