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
	"github.com/doorbell/doorbell/realhw/internal/shim"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// runner plays scenarios and seeds on the drive, and again on the model to compare.
type runner struct {
	*bench
	shim             *shim.Shim
	onDrive, onModel sim.Simulator
}

func (b *bench) runSuites() error {
	for _, script := range b.Scenarios {
		outcome := Case{Name: script.File, Status: Skipped, Detail: cmp.Or(b.whyNot(script), "the run ended before its turn")}
		b.drive.Scenarios = append(b.drive.Scenarios, outcome)
	}
	if !b.hasRuns() || !b.goesOn() {
		return nil
	}
	return b.betweenGuards(func(r *runner) (err error) {
		for _, suite := range []func() error{b.runConformance, r.runScenarios, r.runSeeds} {
			if err == nil && b.goesOn() {
				// What failed in a chore is not the next run's to answer for.
				b.blameFailures(Violation{})
				err = suite()
			}
		}
		return err
	})
}

// betweenGuards writes the guard blocks, lends the drive to the work, and verifies them.
func (b *bench) betweenGuards(work func(*runner) error) error {
	execution := newExecution()
	if err := b.postGuards(execution); b.meter.Capped {
		return nil
	} else if err != nil {
		return err
	}
	g := b.geometry
	r := runner{bench: b, shim: shim.New(b.fence, b.clock, sim.Terms{
		Namespace: g.Namespace, First: b.field.First, Blocks: b.field.Blocks, Execution: execution,
	})}
	r.shim.DrainsBeforeReset = vm.InGuest()
	err := work(&r)
	endErr := r.shim.End()
	if r.shim.Silence != nil {
		b.report.violate(Violation{Check: check.Progress, Blame: check.BlameDevice, Message: fmt.Sprintf("%v, and nothing more was run", r.shim.Silence)})
	}
	if endErr != nil {
		return errors.Join(err, endErr)
	}
	return errors.Join(err, b.verifyGuards(execution))
}

func (b *bench) goesOn() bool { return b.ctx.Err() == nil && !b.meter.Capped && !b.silent }

// cutShort reports whether the last run was ended by the cap or by the drive's silence, and so shows nothing else.
func (r *runner) cutShort() bool {
	r.silent = r.shim.Silence != nil
	return r.meter.Capped || r.silent
}

func (r *runner) runScenarios() error {
	if len(r.Scenarios) > 0 {
		r.progress("%s", words.Plural(uint64(len(r.Scenarios)), "scenario"))
	}
	for i, script := range r.Scenarios {
		if r.goesOn() && r.whyNot(script) == "" {
			if err := r.runScenario(i, script, &r.drive.Scenarios[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// driveRun is a run on the drive, and what was seen of it below the trace.
type driveRun struct {
	*sim.Result
	// failures describes the legal commands that the drive failed, if any.
	failures string
	// fenced says that the fence refused a command.
	fenced bool
}

// play makes one run on the drive. It returns nil for one that was cut short.
func (r *runner) play(run func() (*sim.Result, error)) (*driveRun, error) {
	refusals := r.meter.Refusals
	result, err := run()
	// The reset brings in the answers that the run did not wait for.
	if err = errors.Join(err, r.shim.End()); r.cutShort() || err != nil {
		return nil, err
	}
	return &driveRun{Result: result, failures: r.listFailures(), fenced: r.meter.Refusals > refusals}, nil
}

// status adds to [statusOf] what the trace does not show.
func (d *driveRun) status(script *scenario.Scenario) (Status, string) {
	if d.failures != "" {
		return Failed, fmt.Sprintf("%s: %s", CheckCommands, d.failures)
	}
	status, detail := statusOf(script, d.Result)
	if status == Passed && d.fenced && len(d.Violations) == 0 {
		return Inconclusive, "the fence refused a command that no check objects to"
	}
	return status, detail
}

func (r *runner) runScenario(index int, script *scenario.Scenario, outcome *Case) error {
	fitted, err := r.fit(script)
	if err != nil {
		outcome.Detail = fmt.Sprintf("it cannot be fitted to this drive: %v", err)
		return nil
	}
	run, err := r.play(func() (*sim.Result, error) {
		return r.onDrive.Run(fitted.script, sim.Options{Spec: r.Spec, Drive: r.shim})
	})
	if run == nil {
		outcome.Status, outcome.Detail = Inconclusive, "the run ended in the middle of it"
		return err
	}
	r.scenarioCommands += run.Coverage.Commands
	name := fmt.Sprintf("%03d-%s", index+1, strings.TrimSuffix(filepath.Base(script.File), scenario.Extension))
	outcome.Status, outcome.Detail = run.status(fitted.script)
	outcome.Trace, err = r.record(name, Violation{}, fitted.script, run, outcome.Status, true)
	switch {
	case outcome.Status == Inconclusive:
		r.report.doubt("%s", outcome.Detail)
	case outcome.Status == Passed && len(fitted.leftOut) > 0:
		outcome.Status, outcome.Detail = Reduced, "on this geometry there is no: "+strings.Join(fitted.leftOut, "; ")
	}
	r.compare(script.File, gistOf(run.Result), fitted.onModel)
	return err
}

// statusOf judges a run by what its scenario says it is for.
func statusOf(script *scenario.Scenario, result *sim.Result) (Status, string) {
	switch meant := result.Broke(check.Name(script.Violates)); {
	case meant == nil && len(result.Violations) > 0:
		return Failed, fmt.Sprintf("%s: %s", result.Violations[0].Check, result.Violations[0].Message)
	case len(result.Inconclusive) > 0:
		return Inconclusive, result.Inconclusive[0]
	case meant == nil && script.Violates != "":
		return Inconclusive, fmt.Sprintf("%s is meant to violate %s, and does not", script.File, script.Violates)
	}
	return Passed, ""
}

func (r *runner) runSeeds() error {
	started, seeds := r.clock.Now(), &r.drive.Seeds
	options := r.seedOptions(&r.profile)
	options.Drive = r.shim
	seeds.First, seeds.Driver, seeds.Workload = r.FirstSeed, options.Driver, r.Workload.NewCoverage()
	if r.Artifact != nil {
		seeds.DriverSHA256 = r.Artifact.SHA256
	}
	for r.goesOn() && (seeds.Run < r.Seeds || r.Seeds == 0 && r.clock.Now()-started < r.Duration) {
		if seeds.Run%100 == 0 {
			r.progress("seeds from %d", seeds.First+seeds.Run)
		}
		seed := seeds.First + seeds.Run
		run, err := r.play(func() (*sim.Result, error) { return r.onDrive.RunSeed(seed, options) })
		if run == nil {
			return err
		}
		seeds.Run++
		r.seedCoverage.Add(run.Coverage)
		seeds.Workload.Add(seeds.First, seed, run.Played)
		status, detail := run.status(run.Transcript)
		switch status {
		case Passed:
			seeds.Passed++
		case Inconclusive:
			r.report.doubt("seed %d: %s", seed, detail)
		}
		// One failure of each kind is kept, or a bad drive would fill the disk with them.
		isNew := slices.ContainsFunc(run.Violations, func(v check.Violation) bool { return r.report.find(v.Check, v.Blame) == nil }) ||
			run.failures != "" && r.report.find(CheckCommands, check.BlameDevice) == nil
		name := fmt.Sprint("seed-", seed)
		_, err = r.record(name, Violation{Seed: seed}, run.Transcript, run, status, r.AllTraces || isNew || status == Inconclusive)
		if err = errors.Join(err, r.compareSeed(name, run.Result)); err != nil {
			return err
		}
	}
	return nil
}

// record counts a run and its violations. The evidence is saved before anything is made of it.
func (r *runner) record(name string, origin Violation, script *scenario.Scenario, run *driveRun, status Status, keep bool) (tracePath string, err error) {
	if keep {
		tracePath, err = r.save(filepath.Join("traces", name+".trace"), run.Trace.Save)
	}
	if r.report.count(run.Result); status != Failed {
		return tracePath, err
	}
	if keep && err == nil {
		carried := *script
		if r.Spec != nil {
			carried.Spec = r.Spec.Source()
		}
		// The hash keeps it from replacing another finding, which may be among this run's own scenarios.
		text := carried.String()
		hash := sha256.Sum256([]byte(text))
		origin.Scenario, err = r.saveText(fmt.Sprintf("%s-%x%s", name, hash[:3], scenario.Extension), text)
	}
	origin.Trace = tracePath
	if run.failures != "" {
		origin.Check, origin.Blame, origin.Message = CheckCommands, check.BlameDevice, run.failures
		r.report.violate(origin)
	}
	for _, v := range run.Violations {
		origin.Check, origin.Blame, origin.Message, origin.Events = v.Check, v.Blame, v.Message, run.Trace.Lines(v.Entries)
		r.report.violate(origin)
	}
	return tracePath, err
}

// gist is what a drive and the model should agree on.
type gist struct {
	verdict    sim.Verdict
	rejections []sim.Count
}

func gistOf(result *sim.Result) gist {
	return gist{result.Verdict, slices.DeleteFunc(result.Coverage.Rejections(), func(c sim.Count) bool { return c.Times == 0 })}
}

// compareSeed plays the same steps on the model. The drive's own choices can take
// later steps elsewhere. So only the verdicts must agree, and the driver takes part, not its recording.
func (r *runner) compareSeed(name string, onDrive *sim.Result) error {
	onModel, err := r.onModel.Run(onDrive.Transcript, sim.Options{Spec: r.Spec, Lenient: true, Drivers: r.seedOptions(nil).Drivers})
	if err == nil {
		r.compare(name, gist{verdict: onDrive.Verdict}, gist{verdict: onModel.Verdict})
	}
	return err
}

// compare notes where the drive led to something else than the model.
func (r *runner) compare(name string, onDrive, onModel gist) {
	differ := func(what string, drive, model any) {
		r.drive.addDifference(Case{Name: name, Status: Differs, Detail: fmt.Sprintf("%s: %v on the drive, %v on the model", what, drive, model)})
	}
	if onDrive.verdict != onModel.verdict {
		differ("verdict", onDrive.verdict, onModel.verdict)
	} else if !slices.Equal(onDrive.rejections, onModel.rejections) {
		differ("rejections", onDrive.rejections, onModel.rejections)
	}
}
