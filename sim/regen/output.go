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
)

// JSON writes the result as one object.
func JSON(w io.Writer, r *Result) error {
	return words.WriteJSON(w, r)
}

// Text writes the result for a person: each round, what is still wrong or what has changed, and last the verdict.
func Text(w io.Writer, r *Result) error {
	out := bufio.NewWriter(w)
	last, buildOutput := r.Reference, ""
	if last != nil && last.Verdict == sim.Violation && r.Blame != "spec" {
		fmt.Fprintf(out, "reference  %s: the specification is stricter than the reference driver\n", last.Verdict)
	} else if last != nil {
		fmt.Fprintf(out, "reference  %s\n", last.Verdict)
	}
	if r.Previous != nil {
		r.Previous.write(out)
	}
	for _, round := range r.Rounds {
		if round.write(out); round.Outcome != Unchanged && (r.Accepted == nil || r.Accepted.Round == round.Number) {
			last, buildOutput = round.Gate, round.BuildOutput
		}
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
	if r.Blame == "spec" && len(r.Rounds) == 0 && r.Failures[0].FoundIn != last.Failures[0].FoundIn {
		fmt.Fprint(out, "\n", r.Failures[0].String()) // what hostile drivers found, after that gate
	}
	fmt.Fprintln(out)
	r.Accepted.writeChange(out)
	fmt.Fprintf(out, "kept in    %s\n", words.ShellWord(r.Folder))
	if r.Accepted != nil {
		fmt.Fprintf(out, "driver     %s\n", words.ShellWord(r.Accepted.Path))
	}
	fmt.Fprintf(out, "%s: %s\n", r.Verdict, r.Message)
	return out.Flush()
}

func (a *Accepted) writeChange(out io.Writer) {
	if a == nil {
		return
	}
	if c := a.Change; c != nil {
		if c.writeDiff(out); c.Diff != "" {
			fmt.Fprintf(out, "\ndiff       %s\n", words.ShellWord(c.Path))
		}
		fmt.Fprintf(out, "changed    %s\n", c.summary())
	}
	if a.Gain != nil {
		fmt.Fprintf(out, "held back  %v\n", a.Gain)
	}
}

const indent = "           "

func (r *Round) write(out io.Writer) {
	fmt.Fprintf(out, "%-*s%s: %s\n", len(indent), r.name(), r.Outcome, r.Message)
	if r.Outcome == GeneratorFailed || r.Outcome == NoDriver {
		fmt.Fprintln(out, indent+"what it printed is in", words.ShellWord(filepath.Join(r.Folder, logFile)))
	}
	lines := r.breachLines()
	for _, line := range append(lines[min(1, len(lines)):], r.Notes...) { // the first is the message
		fmt.Fprintln(out, indent+line)
	}
	if p := r.Proposal; p != nil {
		writeProposal(out, p.Path, p.text())
	}
	if p := r.ModulesProposal; p != nil {
		writeProposal(out, p.Path, p.text())
	}
}

func writeProposal(out io.Writer, path, text string) {
	fmt.Fprintf(out, "%sthe generator proposes %s, which was not applied:\n", indent, words.ShellWord(path))
	for line := range strings.Lines(text) {
		fmt.Fprint(out, indent, "  ", line)
	}
}
