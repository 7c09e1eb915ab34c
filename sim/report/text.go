// Package report prints what a campaign found: for a person, as JSON, as JUnit XML and as HTML.
package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
)

// Text writes the summary for a person, with the verdict last.
func Text(w io.Writer, s *campaign.Summary) error {
	out := bufio.NewWriter(w)
	if len(s.Cases) > 0 {
		writeCases(out, s.Cases)
	} else if s.Runs > 0 {
		writeMoves(out, &s.Coverage)
		writeCoverage(out, &s.Coverage)
	}
	for i := range s.Failures {
		writeFailure(out, &s.Failures[i], len(s.Cases) == 0)
	}
	for _, reason := range s.Inconclusive {
		fmt.Fprintf(out, "inconclusive: %s\n", words.Printable(reason))
	}
	if s.Workload != nil {
		fmt.Fprintf(out, "workload: %v\n", s.Workload)
	}
	fmt.Fprintf(out, "%s: %s\ndigest %s\n", strings.ToUpper(string(s.Verdict)), headline(s), s.Digest)
	return out.Flush()
}

func headline(s *campaign.Summary) string {
	// Merged shards have no one time.
	return extent(s) + when(s.Elapsed > 0, " in "+s.Elapsed.Round(time.Millisecond).String()) + when(s.Interrupted, "; interrupted")
}

// extent says how much was run.
func extent(s *campaign.Summary) string {
	text := fmt.Sprintf("%s from seed %d", words.Plural(s.Runs, "run"), s.FirstSeed)
	if s.OfTraces {
		text = words.Plural(s.Runs, "trace")
	} else if len(s.Cases) > 0 {
		text = words.Plural(s.Runs, "scenario")
	}
	if s.Shard.Count > 1 {
		text += fmt.Sprintf(" (shard %d/%d)", s.Shard.Index, s.Shard.Count)
	}
	if s.FailedRuns > 0 {
		text += fmt.Sprintf(", %s failed", words.Grouped(s.FailedRuns))
	}
	if s.InconclusiveRuns > 0 {
		text += fmt.Sprintf(", %s inconclusive", words.Grouped(s.InconclusiveRuns))
	}
	return text + fmt.Sprintf("; %s and %s", words.Plural(s.Coverage.Requests, "request"), words.Plural(s.Coverage.Commands, "command"))
}

func writeCases(out io.Writer, cases []campaign.Case) {
	for _, c := range cases {
		fmt.Fprintf(out, "%-13s %s\n", c.Verdict, words.Printable(c.File))
		if c.Verdict == sim.Pass && c.Note != "" {
			fmt.Fprintf(out, "%-13s   %s\n", "", c.Note)
		}
	}
	fmt.Fprintln(out)
}

// commonestEnds is how many of the ways a move was stopped fit a line. The JSON has them all.
const commonestEnds = 3

func writeMoves(out io.Writer, c *sim.Coverage) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "move\tstrikes\tcommitted\tstopped by")
	for _, m := range c.Moves() {
		if m.Strikes == 0 {
			continue
		}
		ends := stoppedBy(m)
		if len(ends) > commonestEnds {
			ends = append(ends[:commonestEnds], "…")
		}
		fmt.Fprintf(table, "%v\t%s\t%s\t%s\n", m.Move, words.Grouped(m.Strikes), words.Grouped(m.Accepted), cmp.Or(strings.Join(ends, ", "), "-"))
	}
	table.Flush()
	fmt.Fprint(out, "(Committed: the specification permitted what the move came to, and the checks judged the command.)\n\n")
}

func stoppedBy(m sim.MoveCount) []string {
	return countsText(append(m.Rejections, sim.Count{Name: "handed over", Times: m.HandedOver}, sim.Count{Name: "request ended", Times: m.CutOff}), true)
}

func writeCoverage(out io.Writer, c *sim.Coverage) {
	words.WriteList(out, "rejections", countsText(c.Rejections(), true))
	words.WriteList(out, "faults", countsText(c.Faults(), false))
	words.WriteList(out, "reached", countsText(c.Paths(), false))
	words.WriteList(out, "never reached", NeverReached(c))
	words.WriteList(out, "honest drivers", honestText(c))
	fmt.Fprintln(out)
}

func honestText(c *sim.Coverage) []string {
	return []string{
		fmt.Sprintf("%s of %s went stale (%.1f%%)", words.Grouped(c.HonestStale), words.Plural(c.HonestProposals, "proposal"), 100*staleRate(c)),
		fmt.Sprintf("%s of %s finished in runs with no fault", words.Grouped(c.HonestFinished), words.Plural(c.HonestRequests, "request")),
	}
}

func staleRate(c *sim.Coverage) float64 {
	return float64(c.HonestStale) / float64(max(c.HonestProposals, 1))
}

// NeverReached lists the moves, rejection reasons, faults and paths that no run got to.
func NeverReached(c *sim.Coverage) []string {
	never := []string{}
	for _, m := range c.Moves() {
		if m.Strikes == 0 {
			never = append(never, "move "+m.Move.String())
		}
	}
	for _, group := range []struct {
		kind   string
		counts []sim.Count
	}{{"rejection", c.Rejections()}, {"fault", c.Faults()}, {"path", c.Paths()}} {
		for _, count := range group.counts {
			if count.Times == 0 {
				never = append(never, group.kind+" "+count.Name)
			}
		}
	}
	return never
}

var culprits = map[check.Blame]string{
	check.BlameMediator: "the mediator or its specification", check.BlameDriver: "the driver", check.BlameDevice: "the device",
}

func writeFailure(out io.Writer, f *campaign.Failure, seeded bool) {
	fmt.Fprintf(out, "%s: %s\n", f.Check, words.Printable(f.Message))
	for _, event := range f.Events {
		fmt.Fprintf(out, "    %s\n", words.Printable(event))
	}
	if culprit, ok := culprits[f.Blame]; ok {
		fmt.Fprintf(out, "  blame:    %s\n", culprit)
	}
	if seeded {
		fmt.Fprintf(out, "  seen in:  %s, first with seed %d\n", words.Plural(f.Runs, "run"), f.Seed)
	}
	if f.Path != "" {
		label := "scenario:"
		if f.Scenario == nil {
			label = "trace:"
		}
		fmt.Fprintf(out, "  %-9s %s\n", label, words.Printable(f.Path))
	}
	if f.Page != "" {
		fmt.Fprintf(out, "  page:     %s\n", words.Printable(f.Page))
	}
	if f.Path != "" && seeded {
		fmt.Fprintf(out, "  replay:   doorbell replay %s\n", words.ShellWord(f.Path))
	} else if seeded {
		fmt.Fprintf(out, "  rerun:    the same flags, with --seed %d --seeds 1 and no --shard or --duration\n", f.Seed)
	}
	fmt.Fprintln(out)
}

// countsText leaves out what never happened.
func countsText(counts []sim.Count, mostFirst bool) (items []string) {
	if mostFirst {
		slices.SortStableFunc(counts, func(a, b sim.Count) int { return cmp.Compare(b.Times, a.Times) })
	}
	for _, count := range counts {
		if count.Times > 0 {
			items = append(items, count.Name+" "+words.Grouped(count.Times))
		}
	}
	return items
}
