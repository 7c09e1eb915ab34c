package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// catch is how the default run fared against a planted bug.
type catch string

const (
	caught catch = "caught"
	// crashed means that the process hung or crashed, which ends the count of failed runs.
	crashed catch = "crashed"
	// rare is caught, by fewer than leastFailures runs.
	rare   catch = "rare"
	missed catch = "missed"
)

func (r result) catch() catch {
	switch {
	case r.Failed >= leastFailures:
		return caught
	case r.Strength == trial.Crashed || r.Aborted != "":
		return crashed
	case r.Strength == trial.Violated:
		return rare
	}
	return missed
}

// plantedTable has columns of fixed widths, so that a row can be printed as soon as it is known.
type plantedTable struct {
	out       io.Writer
	nameWidth int
}

func newPlantedTable(out io.Writer, bugs []bug) plantedTable {
	t := plantedTable{out: out}
	for _, b := range bugs {
		t.nameWidth = max(t.nameWidth, len(b.name))
	}
	t.row("bug", "result", "failed", "of runs", "first seed", "misblamed", "the report leads with")
	return t
}

func (t plantedTable) row(name string, cells ...any) {
	fmt.Fprintf(t.out, "%-*s  %s\n", t.nameWidth, name, fmt.Sprintf("%-7v  %6v  %7v  %10v  %9v  %v", cells...))
}

func (t plantedTable) unusable(b bug) { t.row(b.name, "error", "-", "-", "-", "-", "-") }

func (t plantedTable) add(r result) {
	lead, seed := "-", "-"
	switch {
	case r.catch() == crashed:
		lead = cmp.Or(r.Aborted, r.Note)
	case r.Strength == trial.Violated:
		lead = fmt.Sprintf("%s, blaming %s", r.Check, cmp.Or(r.Blame, "nobody"))
	case r.Strength == trial.Unmet:
		lead = fmt.Sprintf("inconclusive (%d runs): %s", r.Inconclusive, r.Note)
	}
	if r.Seed > 0 {
		seed = fmt.Sprint(r.Seed)
	}
	t.row(r.Name, r.catch(), r.Failed, r.Runs, seed, r.Misblamed, lead)
}

func (t plantedTable) total(results []result) {
	counts, misblamed := map[catch]int{}, 0
	for _, r := range results {
		counts[r.catch()]++
		if r.Misblamed > 0 {
			misblamed++
		}
	}
	fmt.Fprintf(t.out, "%d of %d caught: %d by a hang or a crash, %d by fewer than %d runs, %d misblamed in some run\n",
		len(results)-counts[missed], len(results), counts[crashed], counts[rare], leastFailures, misblamed)
}
