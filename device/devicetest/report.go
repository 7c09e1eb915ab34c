package devicetest

import (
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
	// Evidence is set for a breach.
	Evidence *Evidence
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

// ended reports whether the current case has its outcome.
func (h *harness) ended() bool { return h.result.Verdict != Conforms }

// end gives the current case its outcome, unless it has one already.
func (h *harness) end(verdict Verdict, format string, values ...any) {
	if !h.ended() {
		h.result.Verdict, h.result.Detail = verdict, fmt.Sprintf(format, values...)
	}
}

func (h *harness) skip(format string, values ...any)    { h.end(Skipped, format, values...) }
func (h *harness) differs(format string, values ...any) { h.end(Differs, format, values...) }

func (h *harness) expectReset(err error) {
	if err != nil {
		h.breachOf(resetClause, nil, "%v", err)
	}
}
