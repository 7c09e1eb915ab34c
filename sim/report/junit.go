package report

import (
	"cmp"
	"io"
	"slices"

	"github.com/doorbell/doorbell/internal/junit"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
)

// JUnit writes a test case for each check of a campaign, or each scenario of a
// replay. What was inconclusive is an error.
func JUnit(w io.Writer, s *campaign.Summary) error {
	var cases []junit.Case
	for _, c := range s.Cases {
		one := junit.Case{Class: "doorbell.scenario", Name: c.File}
		one.Failure = failureOf(s, func(f *campaign.Failure) bool { return f.Path == c.File })
		if c.Verdict == sim.Inconclusive {
			one.Error = junit.Inconclusive(c.Note, "")
		}
		cases = append(cases, one)
	}
	if len(s.Cases) == 0 && !s.OfTraces {
		names := slices.Clone(check.Names())
		for _, f := range s.Failures {
			if !slices.Contains(names, f.Check) { // a user's own
				names = append(names, f.Check)
			}
		}
		for _, name := range names {
			failure := failureOf(s, func(f *campaign.Failure) bool { return f.Check == name })
			cases = append(cases, junit.Case{Class: "doorbell.check", Name: string(name), Failure: failure})
		}
	}
	// A folder of traces can be inconclusive though each of them passes.
	if len(s.Cases) == 0 || s.Interrupted || s.OfTraces && uint64(len(s.Inconclusive)) > s.InconclusiveRuns {
		cases = junit.AppendInconclusive(cases, "doorbell.campaign", s.Inconclusive)
	}
	return junit.Write(w, cases, s.Elapsed)
}

// failureOf joins those of the summary's failures that belong to a case, or returns nil.
func failureOf(s *campaign.Summary, belongs func(*campaign.Failure) bool) (problem *junit.Problem) {
	for i := range s.Failures {
		if f := &s.Failures[i]; belongs(f) {
			problem = cmp.Or(problem, &junit.Problem{Message: f.Message})
			problem.Detail += failureText(f, len(s.Cases) == 0) + "\n"
		}
	}
	return problem
}
