// Package suite runs tests on an open drive, and the same tests on a model of that drive for comparison.
//
// [RunConformance] runs devicetest, and [TimeCommands] measures latencies. A [Runner]
// runs scenarios and seeds through the simulator, with the shim in the model's place.
// A scenario is written for one geometry, so [Runner.Fit] first adapts it to the drive's.
//
// The caller writes the guard blocks before, and verifies them after. It also collects,
// from the drive's meter, the legal commands that the drive failed: no trace shows those as wrong.
package suite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/shim"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// Runner runs scenarios and seeds on a drive. A result is valid until the next run.
type Runner struct {
	// Shim is the drive, as the simulator uses it.
	Shim *shim.Shim

	drive *drive.Drive
	// spec, unless nil, overrides each scenario's own specification.
	spec             *spec.Spec
	onDrive, onModel sim.Simulator
}

// NewRunner returns a runner whose runs are numbered from after the given execution.
func NewRunner(d *drive.Drive, override *spec.Spec, execution uint64) *Runner {
	r := &Runner{drive: d, spec: override}
	r.Shim = shim.New(d.Fence, d.Clock, sim.Terms{Namespace: d.Geometry.Namespace, First: d.TestArea.First, Blocks: d.TestArea.Blocks, Execution: execution})
	r.Shim.DrainsBeforeReset = vm.InGuest()
	return r
}

// Outcome says whether a run did what its scenario is for. A scenario that is
// meant to violate a check passes by violating it.
type Outcome struct {
	Verdict sim.Verdict
	Detail  string
}

func outcomeOf(script *scenario.Scenario, result *sim.Result) Outcome {
	switch meant := result.Broke(check.Name(script.Violates)); {
	case meant == nil && len(result.Violations) > 0:
		return Outcome{sim.Violation, fmt.Sprintf("%s: %s", result.Violations[0].Check, result.Violations[0].Message)}
	case len(result.Inconclusive) > 0:
		return Outcome{sim.Inconclusive, result.Inconclusive[0]}
	case meant == nil && script.Violates != "":
		return Outcome{sim.Inconclusive, fmt.Sprintf("%s is meant to violate %s, and does not", script.File, script.Violates)}
	}
	return Outcome{Verdict: sim.Pass}
}

// Run is one run on the drive.
type Run struct {
	*sim.Result
	// Script repeats the run.
	Script  *scenario.Scenario
	Outcome Outcome
}

// RunScenario returns nil if the run failed, or was cut short by the cap on bytes written or by an unresponsive drive.
func (r *Runner) RunScenario(script *scenario.Scenario) (*Run, error) {
	return r.run(script, func() (*sim.Result, error) { return r.onDrive.Run(script, sim.Options{Spec: r.spec, Drive: r.Shim}) })
}

// RunSeed is like [Runner.RunScenario].
func (r *Runner) RunSeed(seed uint64, options sim.Options) (*Run, error) {
	options.Drive = r.Shim
	return r.run(nil, func() (*sim.Result, error) { return r.onDrive.RunSeed(seed, options) })
}

func (r *Runner) run(script *scenario.Scenario, simulate func() (*sim.Result, error)) (*Run, error) {
	meter := &r.drive.Meter
	refusalsBefore := meter.Refusals
	result, err := simulate()
	// The reset in End also collects the completions that the run did not wait for.
	err = errors.Join(err, r.Shim.End())
	if r.drive.Unresponsive = r.Shim.Timeout != nil; err != nil || meter.Capped || r.drive.Unresponsive {
		return nil, err
	}
	script = cmp.Or(script, result.Transcript)
	outcome := outcomeOf(script, result)
	if outcome.Verdict == sim.Pass && meter.Refusals > refusalsBefore && len(result.Violations) == 0 {
		outcome = Outcome{sim.Inconclusive, "the fence refused a command that no check objects to"}
	}
	return &Run{result, script, outcome}, nil
}

// CompareSeed repeats a seed's steps on the model, and describes how the results differ, or returns "".
// The drive's own choices can lead later steps elsewhere. So only the verdicts
// must agree, and the live drivers take part instead of their recordings.
func (r *Runner) CompareSeed(run *Run, drivers map[string]driver.Factory) (string, error) {
	onModel, err := r.onModel.Run(run.Script, sim.Options{Spec: r.spec, Lenient: true, Drivers: drivers})
	if err != nil {
		return "", err
	}
	return keyFacts{verdict: run.Verdict}.differenceFrom(keyFacts{verdict: onModel.Verdict}), nil
}

// keyFacts are the parts of a result on which the drive and the model should agree.
type keyFacts struct {
	verdict    sim.Verdict
	rejections []sim.Count
}

func keyFactsOf(result *sim.Result) keyFacts {
	return keyFacts{result.Verdict, slices.DeleteFunc(result.Coverage.Rejections(), func(c sim.Count) bool { return c.Times == 0 })}
}

func (c keyFacts) differenceFrom(onModel keyFacts) string {
	switch {
	case c.verdict != onModel.verdict:
		return fmt.Sprintf("verdict: %v on the drive, %v on the model", c.verdict, onModel.verdict)
	case !slices.Equal(c.rejections, onModel.rejections):
		return fmt.Sprintf("rejections: %v on the drive, %v on the model", c.rejections, onModel.rejections)
	}
	return ""
}
