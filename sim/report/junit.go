package report

import (
	"io"
	"strings"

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
	if len(s.Cases) == 0 {
		for _, name := range check.Names() {
			failure := failureOf(s, func(f *campaign.Failure) bool { return f.Check == name })
			cases = append(cases, junit.Case{Class: "doorbell.check", Name: string(name), Failure: failure})
		}
	}
	if len(s.Inconclusive) > 0 && (len(s.Cases) == 0 || s.Interrupted) {
		doubt := junit.Inconclusive(s.Inconclusive[0], strings.Join(s.Inconclusive, "\n"))
		cases = append(cases, junit.Case{Class: "doorbell.campaign", Name: "conclusive", Error: doubt})
	}
	return junit.Write(w, cases, s.Elapsed)
}

// failureOf joins those of the summary's failures that a case owns, or returns nil.
func failureOf(s *campaign.Summary, owns func(*campaign.Failure) bool) (problem *junit.Problem) {
	var detail strings.Builder
	for i := range s.Failures {
		if f := &s.Failures[i]; owns(f) {
			if problem == nil {
				problem = &junit.Problem{Message: f.Message}
			}
			writeFailure(&detail, f, len(s.Cases) == 0)
			problem.Detail = detail.String()
		}
	}
	return problem
}
