package sim

import (
	"slices"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// Judge checks the trace of a run that happened elsewhere. Of its coverage, only
// the requests, the commands and the rejections can be told from a trace. A command
// that the device failed of its own accord is a violation, as it is in a run on hardware.
func Judge(t *trace.Trace) *Result {
	coverage := new(Coverage)
	refused := func(reason trace.Reason) {
		if int(reason) < len(coverage.rejections) {
			coverage.rejections[reason]++
		}
	}
	for _, entry := range t.Entries {
		switch e := entry.Event.(type) {
		case *trace.Submit:
			if !e.Audit {
				coverage.Requests++
			}
		case *trace.Doorbell:
			coverage.Commands++
		case *trace.Verdict:
			refused(e.Reason)
		case *trace.Observe:
			refused(e.Reason)
		}
	}
	report := check.Trace(t, check.Options{})
	// A wrong command may be an illegal one, which a drive is right to fail.
	if failed, found := failedByDrive(t); found && !slices.ContainsFunc(report.Violations, func(v check.Violation) bool { return v.Check == check.Refinement }) {
		report.Violations = append(report.Violations, failed)
	}
	return new(Result).conclude(t, report, coverage)
}

func (s *Simulator) judge(result *Result) *Result {
	w := &s.world
	w.releaseDrivers()
	return w.conclude(result, s.checker.Check(&w.recorder.Trace, w.options.Checks))
}

// conclude adds to what the built-in checks have found, for every kind of run.
func (w *world) conclude(result *Result, report check.Report) *Result {
	if w.limitReached != nil {
		result.Inconclusive = append(result.Inconclusive, w.limitReached.Error())
	}
	if w.options.MoreChecks != nil {
		report.Violations = append(report.Violations, w.options.MoreChecks(&w.recorder.Trace)...)
	}
	w.excuseDrivers(&report)
	return result.conclude(&w.recorder.Trace, report, &w.coverage)
}

func (r *Result) conclude(t *trace.Trace, report check.Report, coverage *Coverage) *Result {
	r.Violations, r.Inconclusive = report.Violations, append(r.Inconclusive, report.Inconclusive...)
	r.Trace, r.Digest, r.Coverage = t, t.Digest(), coverage
	if coverage.Requests == 0 {
		r.Inconclusive = append(r.Inconclusive, "the run made no request")
	}
	switch {
	case len(r.Violations) > 0:
		r.Verdict = Violation
	case len(r.Inconclusive) > 0:
		r.Verdict = Inconclusive
	default:
		r.Verdict = Pass
	}
	return r
}
