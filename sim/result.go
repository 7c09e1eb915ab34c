package sim

import (
	"strings"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/sim/workload"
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

// VerdictOf returns the verdict on so many violations and reasons to be inconclusive.
// It is for Doorbell's own packages, not for users.
func VerdictOf(violations, inconclusive int) Verdict {
	switch {
	case violations > 0:
		return Violation
	case inconclusive > 0:
		return Inconclusive
	}
	return Pass
}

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

	// Nondeterministic says that the run was done twice, and gave two traces.
	Nondeterministic bool
	// DriverError is the last error value that one of [Options].Drivers panicked with, if any did.
	DriverError error

	// Trace is nil only after a long run with [Options].DiscardTrace that broke no check.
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

// Recording returns the run as a scenario that needs none of [Options].Drivers, since it holds all
// that they said. It is nil if none took part, or if Trace is. Call it before the simulator's next run.
func (r *Result) Recording() *scenario.Scenario {
	if r.recording == nil {
		return nil
	}
	return r.recording()
}

// decide takes in the report of the checks, and sets the verdict.
func (r *Result) decide(report check.Report) *Result {
	r.Violations, r.Inconclusive = report.Violations, append(r.Inconclusive, report.Inconclusive...)
	if r.Coverage.Requests == 0 {
		r.Inconclusive = append(r.Inconclusive, "the run made no request")
	}
	r.Verdict = VerdictOf(len(r.Violations), len(r.Inconclusive))
	return r
}
