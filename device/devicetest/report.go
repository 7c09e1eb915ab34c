package devicetest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/device/adapter"
)

// Verdict is how one case went.
type Verdict string

const (
	// Conforms is what NVMe requires, done in the usual way.
	Conforms Verdict = "conforms"
	// Differs is unusual, but permitted.
	Differs Verdict = "differs"
	// Breach is something that NVMe forbids.
	Breach Verdict = "breach"
	// Skipped is a case that the device or the options rule out.
	Skipped Verdict = "skipped"
)

// Result is the outcome of one case.
type Result struct {
	Case string
	// Illegal marks a case that sends illegal commands on purpose.
	Illegal bool
	Verdict Verdict
	// Detail is what was observed, or why the case was skipped.
	Detail string
}

// Report is what the suite found.
type Report struct {
	Geometry adapter.Geometry
	Results  []Result
}

// Err lists the breaches, and is nil if there were none.
func (r Report) Err() error {
	var breaches []error
	for _, result := range r.Results {
		if result.Verdict == Breach {
			breaches = append(breaches, fmt.Errorf("%s: %s", result.Case, result.Detail))
		}
	}
	return errors.Join(breaches...)
}

// String gives a line to each case.
func (r Report) String() string {
	var text strings.Builder
	for _, result := range r.Results {
		fmt.Fprintf(&text, "%-8s  %s", result.Verdict, result.Case)
		if result.Detail != "" {
			fmt.Fprintf(&text, ": %s", result.Detail)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// remark is an outcome that is not a breach.
type remark struct {
	verdict Verdict
	detail  string
}

func (r remark) Error() string { return r.detail }

// ended reports whether the current case has its outcome.
func (h *harness) ended() bool { return h.outcome != nil }

// end gives the current case its outcome, unless it has one already or outcome is nil.
func (h *harness) end(outcome error) { h.outcome = cmp.Or(h.outcome, outcome) }

func (h *harness) breach(format string, values ...any) { h.end(fmt.Errorf(format, values...)) }

func (h *harness) skip(format string, values ...any) {
	h.end(remark{Skipped, fmt.Sprintf(format, values...)})
}

func (h *harness) differs(format string, values ...any) {
	h.end(remark{Differs, fmt.Sprintf(format, values...)})
}

func resultOf(c testCase, outcome error) Result {
	result := Result{Case: c.name, Illegal: c.illegal, Verdict: Conforms}
	if r, ok := errors.AsType[remark](outcome); ok {
		result.Verdict, result.Detail = r.verdict, r.detail
	} else if outcome != nil {
		result.Verdict, result.Detail = Breach, outcome.Error()
	}
	return result
}
