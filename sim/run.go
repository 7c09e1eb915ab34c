package sim

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// checkedRun is an engine with the checks and the digest as its sink. Every kind of run is one.
type checkedRun struct {
	engine   engine.Engine
	options  Options
	checker  check.Checker
	digester trace.Digester
	coverage Coverage
}

// begin starts a run. It fills in what the options say of the engine's configuration.
func (r *checkedRun) begin(setting *scenario.Scenario, options *Options, config engine.Config) (err error) {
	r.options = *options
	config.Spec, config.Drivers, config.Unavailable, config.Counts = options.Spec, options.Drivers, options.Unavailable, &r.coverage.counts
	if drive := options.Drive; drive != nil {
		err = drive.Begin(setting.Device.Filled())
		config.Drive, config.Terms = drive, engine.Terms(drive.Terms())
	}
	if err == nil {
		err = r.engine.Begin(setting, config, r)
	}
	if err != nil {
		return setting.Errorf(setting.Device.Line, "%v", err)
	}
	return nil
}

// Begin and Record make it an engine.Sink.
func (r *checkedRun) Begin(setup *trace.Setup) {
	r.checker.Begin(setup, r.options.Checks, r.options.CustomChecks...)
	r.digester = trace.Digester{}
}

func (r *checkedRun) Record(entries []trace.Entry) {
	for _, entry := range entries {
		r.checker.Record(entry)
		r.digester.Record(entry)
	}
}

// conclude completes the result of a run, or of a session's window, that the sink has had all of.
func (r *checkedRun) conclude(result *Result) *Result {
	outcome, report := r.engine.Outcome(), r.checker.Report()
	r.coverage.setTotals(&outcome.Coverage)
	result.Trace, result.Digest, result.Coverage, result.DriverError = r.engine.Trace(), r.digester.Sum(), &r.coverage, outcome.Drivers.Error
	if outcome.Limit != nil {
		result.Inconclusive = append(result.Inconclusive, outcome.Limit.Error())
	}
	if r.options.MoreChecks != nil {
		report.Violations = append(report.Violations, r.options.MoreChecks(result.Trace)...)
	}
	// No driver is blamed that could not be run, and none whose recording ceased to apply.
	// The latter counts as a step that could not happen.
	if excuse := cmp.Or(outcome.Drivers.NotRun, outcome.Drivers.Diverged); excuse != nil {
		report.Violations = slices.DeleteFunc(report.Violations, func(v check.Violation) bool { return v.Blame == check.BlameDriver })
		if !r.options.Lenient || outcome.Drivers.NotRun != nil {
			report.Inconclusive = append(report.Inconclusive, excuse.Error())
		}
	}
	return result.decide(report)
}

// runInFlatMemory does a run, and discards its trace if it is long and the options allow that.
// If such a run breaks a check, it is done again for the sake of its trace.
func runInFlatMemory(options *Options, long bool, run func(discard bool) (*Result, error)) (*Result, error) {
	discard := long && options.canDiscardTrace()
	options.Checks.FlatMemory = options.Checks.FlatMemory || discard
	first, err := run(discard)
	if err != nil || !discard || first.Verdict != Violation {
		return first, err
	}
	second, err := run(false)
	if err == nil && second.Verdict != Violation {
		// The violation stands, though no entry of this trace shows it.
		first.Violations[0].Message += " (this did not happen when the run was done again for its trace)"
		for i := range first.Violations {
			first.Violations[i].Entries = nil
		}
		second.Verdict, second.Violations, second.Nondeterministic = Violation, first.Violations, true
	}
	return second, err
}

// offerRecording takes the steps that the run went by, and the indexes of those that it left out.
func (r *checkedRun) offerRecording(result *Result, taken *scenario.Scenario, leftOut []int) {
	names := r.engine.Outcome().Drivers.Recorded
	if len(names) == 0 {
		return
	}
	result.recording = func() *scenario.Scenario {
		recorded := *taken
		recorded.Steps = schedule.Without(slices.Clone(taken.Steps), leftOut)
		if source := r.options.Spec.Source(); source == spec.NVMe().Source() {
			recorded.Spec, recorded.SpecLines = "", nil
		} else if source != taken.Spec {
			recorded.Spec, recorded.SpecLines = source, nil
		}
		recorded.Recorded, recorded.Messages = names, r.engine.Recording(recorded.Steps)
		return &recorded
	}
}
