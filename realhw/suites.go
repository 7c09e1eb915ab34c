package realhw

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw/internal/suite"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// runAll runs all that the configuration asks for.
func (t *tester) runAll() error {
	if err := t.runSuites(); err != nil {
		return err
	}
	if err := t.runPowerCuts(); err != nil || !t.drive.CanContinue() || !t.report.hasTested() {
		return err
	}
	// One suite's pass must not cover for another that was asked for and tried nothing.
	if len(t.Scenarios) > 0 && t.scenarioCommands == 0 {
		t.report.addInconclusive("no command of any scenario reached the drive")
	}
	if unexercised := t.seedCoverage.Unexercised(new(t.seedOptions(nil))); t.hasSeeds() && unexercised != "" {
		t.report.addInconclusive("in the seeds, %s", unexercised)
	}
	return nil
}

func (t *tester) runSuites() error {
	for _, script := range t.Scenarios {
		reason := cmp.Or(suite.SkipReason(&t.drive.Profile, script), "the run ended before its turn")
		t.driveReport.Scenarios = append(t.driveReport.Scenarios, Case{Name: script.File, Status: Skipped, Detail: reason})
	}
	if !t.hasRuns() || !t.drive.CanContinue() {
		return nil
	}
	return t.betweenGuards(func(runner *suite.Runner) (err error) {
		for _, run := range []func(*suite.Runner) error{t.runConformance, t.runScenarios, t.runSeeds} {
			if err == nil && t.drive.CanContinue() {
				// A command that failed earlier must not be held against the next run.
				t.blameFailedCommands()
				err = cmp.Or(t.shareResults(), run(runner))
			}
		}
		return err
	})
}

// betweenGuards writes the guard blocks, does the work, and verifies them.
func (t *tester) betweenGuards(work func(*suite.Runner) error) error {
	pattern := t.drive.NewPattern()
	if err := t.drive.WriteGuards(pattern); t.drive.Meter.Capped {
		return nil
	} else if err != nil {
		return err
	}
	runner := suite.NewRunner(t.drive, t.Spec, pattern.Execution)
	err := work(runner)
	endErr := runner.Shim.End()
	if runner.Shim.Timeout != nil {
		t.blameDrive(check.Progress, "%v, and nothing more was run", runner.Shim.Timeout)
	}
	if endErr != nil {
		return errors.Join(err, endErr)
	}
	return errors.Join(err, t.checkGuards(pattern))
}

func (t *tester) runScenarios(runner *suite.Runner) (err error) {
	if len(t.Scenarios) > 0 {
		t.progress("%s", words.Plural(uint64(len(t.Scenarios)), "scenario"))
	}
	for i, script := range t.Scenarios {
		if err == nil && t.drive.CanContinue() && suite.SkipReason(&t.drive.Profile, script) == "" {
			err = cmp.Or(t.runScenario(runner, i), t.shareResults())
		}
	}
	return err
}

func (t *tester) runScenario(runner *suite.Runner, index int) error {
	script, listed := t.Scenarios[index], &t.driveReport.Scenarios[index]
	fitted, err := runner.Fit(script)
	if err != nil {
		listed.Detail = fmt.Sprintf("it cannot be fitted to this drive: %v", err)
		return nil
	}
	run, err := runner.RunScenario(fitted.Script)
	if run == nil {
		listed.Status, listed.Detail = Inconclusive, "the run ended in the middle of it"
		return err
	}
	t.scenarioCommands += run.Coverage.Commands
	name := fmt.Sprintf("%03d-%s", index+1, strings.TrimSuffix(filepath.Base(script.File), scenario.Extension))
	*listed, err = t.recordRun(run, name, Stage{Suite: InScenario, Name: script.File}, true)
	listed.Name = script.File
	switch {
	case listed.Status == Inconclusive:
		t.report.addInconclusive("%s", listed.Detail)
	case listed.Status == Passed && len(fitted.LeftOut) > 0:
		listed.Status, listed.Detail = Reduced, "on this geometry there is no: "+strings.Join(fitted.LeftOut, "; ")
	}
	t.driveReport.addDifference(script.File, fitted.Compare(run))
	return err
}

func (t *tester) runSeeds(runner *suite.Runner) error {
	started, seeds, options := t.drive.Clock.Now(), &t.driveReport.Seeds, t.seedOptions(&t.drive.Profile)
	seeds.First, seeds.Driver, seeds.Workload = t.FirstSeed, options.Driver, t.Workload.NewCoverage()
	if t.Artifact != nil {
		seeds.DriverSHA256 = t.Artifact.SHA256
	}
	for t.drive.CanContinue() && (seeds.Run < t.Seeds || t.Seeds == 0 && t.drive.Clock.Now()-started < t.Duration) {
		seed := seeds.First + seeds.Run
		if seeds.Run%100 == 0 {
			t.progress("seeds from %d", seed)
		}
		run, err := runner.RunSeed(seed, options)
		if run == nil {
			return err
		}
		seeds.Run++
		t.seedCoverage.Add(run.Coverage)
		seeds.Workload.Add(seeds.First, seed, run.Played)
		outcome, err := t.recordRun(run, fmt.Sprint("seed-", seed), Stage{Suite: InSeed, Seed: seed}, t.AllTraces || seeds.Run == 1)
		switch outcome.Status {
		case Passed:
			seeds.Passed++
		case Inconclusive:
			t.report.addInconclusive("seed %d: %s", seed, outcome.Detail)
		}
		difference, modelErr := runner.CompareSeed(run, options.Drivers)
		t.driveReport.addDifference(outcome.Name, difference)
		if err = errors.Join(err, modelErr, t.shareResults()); err != nil {
			return err
		}
	}
	return nil
}

var runStatuses = map[sim.Verdict]Status{sim.Pass: Passed, sim.Violation: Failed, sim.Inconclusive: Inconclusive}

// recordRun adds a run and its violations to the report. Unless alwaysSave is set, it saves files only for an
// inconclusive run and for the first failure of each kind, or a bad drive would fill the disk with them.
func (t *tester) recordRun(run *suite.Run, name string, stage Stage, alwaysSave bool) (outcome Case, err error) {
	defer t.enter(stage)()
	outcome = Case{Name: name, Status: runStatuses[run.Outcome.Verdict], Detail: run.Outcome.Detail}
	var found []Violation
	if failures := t.takeFailedCommands(); failures != "" {
		outcome.Status, outcome.Detail = Failed, fmt.Sprintf("%s: %s", CheckCommands, failures)
		found = append(found, Violation{Check: CheckCommands, Blame: check.BlameDevice, Message: failures})
	}
	for _, v := range run.Violations {
		found = append(found, Violation{Check: v.Check, Blame: v.Blame, Message: v.Message, Events: run.Trace.Lines(v.Entries)})
	}
	isNew := func(v Violation) bool { return t.report.findViolation(v.Check, v.Blame) == nil }
	saves := alwaysSave || outcome.Status == Inconclusive || slices.ContainsFunc(found, isNew)
	if saves {
		outcome.Trace, err = t.saveTrace(name, run)
	}
	if t.report.addRun(run.Result); outcome.Status != Failed {
		return outcome, err
	}
	var scenarioPath string
	if saves && err == nil {
		scenarioPath, err = t.saveScenario(name, *run.Script)
	}
	for _, v := range found {
		v.Seed, v.Scenario, v.Trace = stage.Seed, scenarioPath, outcome.Trace
		t.addViolation(v)
	}
	return outcome, err
}

// saveTrace adds what a later check needs to know: the drive, and the violation that the run is meant to show.
func (t *tester) saveTrace(name string, run *suite.Run) (string, error) {
	d, saved := t.driveReport, *run.Trace
	saved.Drive, saved.Violates = trace.Drive{Model: d.Model, Serial: d.Serial, Firmware: d.Firmware, Namespace: uint32(d.Namespace)}, run.Script.Violates
	return t.save(filepath.Join("traces", name+".trace"), saved.Save)
}

// saveScenario saves a scenario that repeats a failure, with the specification that was in force.
func (t *tester) saveScenario(name string, script scenario.Scenario) (string, error) {
	if t.Spec != nil {
		script.Spec = t.Spec.Source()
	}
	// The hash in the name keeps it from replacing another finding, which may be among this run's own scenarios.
	text := script.String()
	hash := sha256.Sum256([]byte(text))
	return t.saveText(fmt.Sprintf("%s-%x%s", name, hash[:3], scenario.Extension), text)
}
