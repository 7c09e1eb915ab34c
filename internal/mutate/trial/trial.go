// Package trial runs the corpus and a campaign against the code that it is linked
// with, which may be a mutant.
package trial

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/mutate/toggle"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
	"github.com/doorbell/doorbell/spec"
)

// Input says what to run.
type Input struct {
	// Scenarios are paths in the corpus.
	Scenarios []string
	// Seeds are run in turn, until one detects something.
	Seeds []uint64
	// Spec is the source of a specification to enforce in the default one's place.
	Spec   string
	Shrink bool
	// MutantCount, if not zero, asks for Result.AffectedRuns for that many mutants.
	MutantCount int

	// Campaign, if set, is run in place of all the above.
	Campaign *Campaign
	// RunLimit is the processor time after which a run counts as a hang.
	RunLimit time.Duration
}

// Strength is how well something was detected.
type Strength uint8

const (
	Survived Strength = iota
	// Crashed means a panic, a hang or memory without bound.
	Crashed
	// Unmet means that a run was inconclusive: a step could not happen, or an expectation was not met.
	Unmet
	// Violated means that a check failed.
	Violated
)

// Detection is the strongest sign, so far, that the code is wrong.
type Detection struct {
	Strength Strength
	Note     string
}

// Result is the outcome of a trial.
type Result struct {
	Detection
	// Scenarios are those that failed other than by a crash.
	Scenarios []string
	// Seed is the first that detected anything. Seeds count from 1.
	Seed uint64
	// Requests is the size of the shrunk scenario, if there is one.
	Requests *int
	// AffectedRuns holds, for each mutant, the runs that it might change. Run 0 is the
	// set-up; then come the scenarios, then the seeds.
	AffectedRuns [][]int32
	// Aborted says why the worker ended before the trial did, if it has.
	Aborted string `json:",omitzero"`
	// LongestRun is the most processor time that one run took.
	LongestRun time.Duration `json:",omitzero"`
	// Tally is filled in for an Input with a Campaign.
	Tally `json:"Tally,omitzero"`
}

const (
	// enoughScenarios is how many may fail before the rest are skipped. A mutant that fails so many
	// says little about any one of them.
	enoughScenarios = 12
	// maxCrashedSeeds bounds the search, after a crash, for a seed that breaks a check.
	maxCrashedSeeds = 10
)

// Observer is called before each piece of work, so that it can end one that hangs. soFar is the
// result to report if that happens, except for the hang itself.
type Observer func(soFar Result, shrinking bool)

type trial struct {
	Input
	Result
	observe   Observer
	options   sim.Options
	simulator sim.Simulator
	runs      int32

	failedScenarios int
}

// Run carries out the order.
func Run(input Input, observe Observer) (Result, error) {
	if input.Campaign != nil {
		return runCampaign(*input.Campaign, observe)
	}
	t := trial{Input: input, observe: observe}
	if t.MutantCount > 0 {
		t.AffectedRuns, toggle.Affected = make([][]int32, t.MutantCount+1), make([]bool, t.MutantCount+1)
	}
	t.observe(t.Result, false)
	spec.NVMe() // compiled once, for all runs
	if t.Spec != "" {
		var err error
		if t.options.Spec, err = spec.Compile("loosened", []byte(t.Spec)); err != nil {
			return t.Result, err
		}
	}
	t.ran(Detection{})
	for _, path := range input.Scenarios {
		if t.failedScenarios == enoughScenarios {
			break
		}
		if err := t.replay(path); err != nil {
			return t.Result, err
		}
	}
	t.runSeeds()
	return t.Result, nil
}

func (t *trial) ran(d Detection) {
	if d.Strength > t.Strength {
		t.Detection = d
	}
	for id, affected := range toggle.Affected {
		if affected {
			t.AffectedRuns[id] = append(t.AffectedRuns[id], t.runs)
		}
	}
	clear(toggle.Affected)
	t.runs++
}

func (t *trial) replay(path string) error {
	text, err := fs.ReadFile(corpus.FS(), path)
	if err != nil {
		return err
	}
	script, err := scenario.Parse(path, text)
	if err != nil {
		return err
	}
	var d Detection
	config := campaign.ReplayConfig{OnResult: func(_ *scenario.Scenario, result *sim.Result) error { d = detect(result); return nil }}
	if script.Spec == "" {
		config.Sim = t.options
	}
	t.observe(t.Result, false)
	summary, err := campaign.Replay(context.Background(), []*scenario.Scenario{script}, config)
	switch {
	case err != nil:
		d = Detection{Crashed, err.Error()} // the real code has run it without one
	case d.Strength == Crashed:
	case summary.Cases[0].Verdict == sim.Pass:
		d = Detection{}
	case summary.Cases[0].Verdict == sim.Inconclusive:
		d = Detection{Unmet, summary.Cases[0].Note}
	}
	if d.Strength != Survived {
		t.failedScenarios++
	}
	if d.Strength > Crashed {
		t.Result.Scenarios = append(t.Result.Scenarios, path)
	}
	t.ran(Detection{d.Strength, path + ": " + d.Note})
	return nil
}

func (t *trial) runSeeds() {
	crashes := 0
	for _, seed := range t.Seeds {
		ifItHangs := t.Result
		if t.Seed == 0 {
			ifItHangs.Seed = seed
		}
		t.observe(ifItHangs, false)
		d, broken := t.runSeed(seed)
		t.ran(Detection{d.Strength, fmt.Sprintf("seed %d: %s", seed, d.Note)})
		if d.Strength == Survived {
			continue
		}
		t.Seed = ifItHangs.Seed
		if crashes++; d.Strength > Crashed || crashes == maxCrashedSeeds {
			if t.Shrink && d.Strength == Violated {
				t.observe(t.Result, true)
				t.Requests = t.shrunkRequests(seed, broken)
			}
			return
		}
	}
}

func (t *trial) runSeed(seed uint64) (d Detection, broken check.Name) {
	defer func() {
		if cause := recover(); cause != nil {
			t.simulator, d = sim.Simulator{}, Detection{Crashed, fmt.Sprint(cause)}
		}
	}()
	result, err := t.simulator.RunSeed(seed, t.options)
	if err != nil {
		return Detection{Crashed, err.Error()}, ""
	}
	if len(result.Violations) > 0 {
		broken = result.Violations[0].Check
	}
	return detect(result), broken
}

// detect reports a run that crashed as Crashed, even if the crash also left checks violated.
func detect(result *sim.Result) Detection {
	for _, name := range []check.Name{check.Panic, check.Livelock} {
		if crash := result.Broke(name); crash != nil {
			return Detection{Crashed, crash.Message}
		}
	}
	switch {
	case len(result.Violations) > 0:
		return Detection{Violated, fmt.Sprintf("%s: %s", result.Violations[0].Check, result.Violations[0].Message)}
	case len(result.Trace.Entries) == 0:
		return Detection{Crashed, strings.Join(result.Inconclusive, "; ")}
	case len(result.Inconclusive) > 0:
		return Detection{Unmet, result.Inconclusive[0]}
	}
	return Detection{}
}

func (t *trial) shrunkRequests(seed uint64, broken check.Name) *int {
	script, err := t.simulator.Scenario(seed, t.options)
	if err == nil {
		script, err = shrink.Scenario(script, t.options, broken)
	}
	if err != nil || script == nil {
		return nil
	}
	return new(len(slices.DeleteFunc(script.Steps, func(s scenario.Step) bool { return !s.Verb.Submits() })))
}
