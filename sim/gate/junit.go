package gate

import (
	"io"
	"strings"

	"github.com/doorbell/doorbell/internal/junit"
)

// JUnit writes a test case for each stage, and one for each failure. A stage
// that the gate did not finish is skipped, and what was inconclusive is an error.
func JUnit(w io.Writer, r *Result) error {
	var cases []junit.Case
	for _, s := range r.Stages {
		one := junit.Case{Class: "doorbell.gate.stage", Name: s.Name}
		if problem := (&junit.Problem{Message: "runs: " + s.standing()}); s.Failed > 0 {
			one.Failure = problem
		} else if s.Runs < s.Planned {
			one.Skipped = problem
		}
		cases = append(cases, one)
	}
	for i := range r.Failures {
		f := &r.Failures[i]
		cases = append(cases, junit.Case{
			Class: "doorbell.gate.failure", Name: strings.TrimSuffix(f.cause(), "/"),
			Failure: &junit.Problem{Message: inert(f.Message), Detail: f.String()},
		})
	}
	return junit.Write(w, junit.AppendInconclusive(cases, "doorbell.gate", r.Inconclusive), r.Elapsed)
}
