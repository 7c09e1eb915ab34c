package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/doorbell/doorbell/internal/mutate/loosen"
	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// score counts the results of some mutants.
type score struct {
	broken, compiled, equivalent int
	byStrength                   [trial.Violated + 1]int
	seeds                        []uint64
	requests                     []int
}

// inCode selects the mutants whose names start with one of the prefixes.
func inCode(prefixes ...string) func(name string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
}

// inFamily selects the mutants of Go code that one of the family's rules made.
func inFamily(family source.Family) func(name string) bool {
	return func(name string) bool {
		_, rest, _ := strings.Cut(name, "/")
		rule, _, _ := strings.Cut(rest, ":")
		return slices.Contains(family.Rules, rule) && !strings.HasPrefix(name, loosen.Prefix)
	}
}

func count(results []result, list survivorList, selects func(name string) bool) (t score) {
	for _, r := range results {
		switch {
		case !selects(r.Name):
			continue
		case r.DoesNotCompile:
			t.broken++
			continue
		case r.survived() && list.of(r.Name).class == equivalent:
			t.equivalent++
		default:
			t.byStrength[r.Strength]++
		}
		t.compiled++
		if r.Seed > 0 {
			t.seeds = append(t.seeds, r.Seed)
		}
		if r.Requests != nil {
			t.requests = append(t.requests, *r.Requests)
		}
	}
	slices.Sort(t.seeds)
	slices.Sort(t.requests)
	return t
}

// caughtPercent is of all that compile and are not shown equivalent.
func (t *score) caughtPercent() float64 {
	return 100 - 100*float64(t.byStrength[trial.Survived])/float64(max(t.compiled-t.equivalent, 1))
}

func report(out io.Writer, results []result, list survivorList) error {
	under := func(prefixes ...string) score { return count(results, list, inCode(prefixes...)) }
	code, specs := under("mediator.", "spec.", "syntax.", "adapter."), under(loosen.Prefix)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tmutants\tby a check\tinconclusive\tpanic or hang\tequivalent\tsurvive\tcaught")
	type row struct {
		name string
		score
	}
	rows := []row{{"mediator", under("mediator.")}, {"evaluator", under("spec.", "syntax.")}, {"adapter", under("adapter.")}, {"all source", code}}
	for _, family := range source.Families {
		rows = append(rows, row{"  " + family.Name, count(results, list, inFamily(family))})
	}
	for _, row := range append(rows, row{"loosened specs", specs}) {
		if by := row.byStrength; row.compiled > 0 {
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%.1f%%\n", row.name, row.compiled,
				by[trial.Violated], by[trial.Unmet], by[trial.Crashed], row.equivalent, by[trial.Survived], row.caughtPercent())
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	code.describe(out, "source")
	specs.describe(out, "specs")
	return nil
}

func (t *score) describe(out io.Writer, name string) {
	if t.broken > 0 {
		fmt.Fprintf(out, "%s: %d more do not compile\n", name, t.broken)
	}
	if n := len(t.seeds); n > 0 {
		fmt.Fprintf(out, "%s: the campaign alone finds %d; seeds to detection: median %d, worst %d\n", name, n, t.seeds[n/2], t.seeds[n-1])
	}
	if n := len(t.requests); n > 0 {
		fmt.Fprintf(out, "%s: %d shrunk; requests: median %d, worst %d\n", name, n, t.requests[n/2], t.requests[n-1])
	}
}
