package regen

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/spec/diff"
)

// Result is the outcome of a [Run]. It is saved as regen.json.
type Result struct {
	Format  string      `json:"format"`
	Version int         `json:"version"`
	Verdict sim.Verdict `json:"verdict"`
	// Blame, with a violation, is "spec" or "generator".
	Blame   string `json:"blame"`
	Message string `json:"message"`
	Folder  string `json:"folder"`

	Reference *gate.Result `json:"reference"`
	Rounds    []*Round     `json:"rounds"`
	Accepted  *Accepted    `json:"accepted"`

	// These are copied from the last gate that ran, under the JSON keys that all commands share.
	Runs       uint64            `json:"runs"`
	Requests   uint64            `json:"requests"`
	Digest     string            `json:"digest"`
	Rejections map[string]uint64 `json:"rejections"`
	Failures   []gate.Failure    `json:"violations"`
}

// Accepted is the driver to ship.
type Accepted struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Round  int    `json:"round"`
}

// Outcome is how a round ended. The names are stable.
type Outcome string

// The outcomes, by how far the round got.
const (
	Unfinished       Outcome = "unfinished"
	GeneratorFailed  Outcome = "generator-failed"
	NoDriver         Outcome = "no-driver"
	NotBuilt         Outcome = "not-built"
	FailedGate       Outcome = "failed-gate"
	Undecided        Outcome = "inconclusive"
	FailedFreshSeeds Outcome = "failed-fresh-seeds"
	Passed           Outcome = "accepted"
)

// Round is one run of the generator, and the result of gating its driver.
type Round struct {
	Number  int     `json:"round"`
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message"`
	Folder  string  `json:"folder"`
	// Notes say what of the generator's work was ignored.
	Notes []string `json:"notes"`
	// BuildOutput comes from the compiler or the driver, and may hold any bytes.
	BuildOutput string `json:"build_output"`
	// Gate is the result of the round's last gate. FreshSeed is zero unless the driver got as far as
	// the fresh seeds.
	Gate      *gate.Result `json:"gate"`
	FreshSeed uint64       `json:"fresh_seed"`
	Proposal  *Proposal    `json:"proposal"`
}

// Proposal is a generator's change to the specification. It is never applied.
type Proposal struct {
	Path string `json:"path"`
	// Diff is nil if the proposal does not compile, and then Error says why.
	Diff  *diff.Report `json:"diff"`
	Error string       `json:"error"`
}

func newResult(folder string) *Result {
	return &Result{Format: "doorbell-regen", Version: 1, Folder: folder, Rounds: []*Round{}, Rejections: map[string]uint64{}, Failures: []gate.Failure{}}
}

func (r *Result) conclude(verdict sim.Verdict, blame, message string) {
	r.Verdict, r.Blame, r.Message = verdict, blame, message
}

func (r *Result) copyCounts(last *gate.Result) {
	r.Runs, r.Requests, r.Digest, r.Rejections, r.Failures = last.Runs, last.Requests, last.Digest, last.Rejections, last.Failures
}

func (r *Round) end(outcome Outcome, message string) {
	r.Outcome, r.Message = outcome, words.Inert(message)
}

func (r *Round) note(what string, items []string) {
	if len(items) > 0 {
		r.Notes = append(r.Notes, words.Inert(what+": "+strings.Join(items, ", ")))
	}
}

func (p *Proposal) text() string {
	if p.Diff == nil {
		return "it does not compile: " + p.Error + "\n"
	}
	return p.Diff.String()
}

// JSON writes the result as one object.
func JSON(w io.Writer, r *Result) error {
	return words.WriteJSON(w, r)
}

// Text writes the result for a person: each round, what is still wrong, and last the verdict.
func Text(w io.Writer, r *Result) error {
	out := bufio.NewWriter(w)
	if r.Reference != nil {
		fmt.Fprintf(out, "reference  %s\n", r.Reference.Verdict)
	}
	last, buildOutput := r.Reference, ""
	for _, round := range r.Rounds {
		round.write(out)
		last, buildOutput = round.Gate, round.BuildOutput
	}
	for line := range strings.Lines(buildOutput) {
		fmt.Fprintln(out, "  |", words.Inert(strings.ReplaceAll(strings.TrimRight(line, "\n"), "\t", "    ")))
	}
	if last != nil {
		fmt.Fprintln(out)
		if err := gate.Text(out, last); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "\nkept in    %s\n", words.ShellWord(r.Folder))
	if r.Accepted != nil {
		fmt.Fprintf(out, "driver     %s\n", words.ShellWord(r.Accepted.Path))
	}
	fmt.Fprintf(out, "%s: %s\n", r.Verdict, r.Message)
	return out.Flush()
}

func (r *Round) write(out io.Writer) {
	const indent = "           "
	fmt.Fprintf(out, "round %-4d %s: %s\n", r.Number, r.Outcome, r.Message)
	if r.Outcome == GeneratorFailed || r.Outcome == NoDriver {
		fmt.Fprintln(out, indent+"what it printed is in", words.ShellWord(filepath.Join(r.Folder, logFile)))
	}
	for _, note := range r.Notes {
		fmt.Fprintln(out, indent+note)
	}
	if r.Proposal != nil {
		fmt.Fprintf(out, "%sthe generator proposes %s, which was not applied:\n", indent, words.ShellWord(r.Proposal.Path))
		for line := range strings.Lines(r.Proposal.text()) {
			fmt.Fprint(out, indent, "  ", line)
		}
	}
}
