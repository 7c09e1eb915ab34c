package gate

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/doorbell/doorbell/internal/words"
)

// Text writes the result for a person: the facts, each counterexample, and last the verdict.
func Text(w io.Writer, r *Result) error {
	out := bufio.NewWriter(w)
	r.writeFacts(out)
	if r.Measures != nil {
		var items []string
		for _, g := range gauges {
			item := g.name + " " + g.text(g.of(r.Measures))
			if r.Baseline != nil {
				item += " (was " + g.text(g.of(r.Baseline)) + ")"
			}
			items = append(items, item)
		}
		words.WriteList(out, "measures", items)
	}
	for i := range r.Failures {
		fmt.Fprint(out, "\n", r.Failures[i].String())
	}
	fmt.Fprintln(out)
	words.WriteInconclusive(out, r.Inconclusive)
	fmt.Fprintf(out, "%s, in %v\n", r.headline(), r.Elapsed.Round(10*time.Millisecond))
	return out.Flush()
}

func (r *Result) headline() string {
	return fmt.Sprintf("%s: %s, %s, %s", r.Verdict, words.Plural(r.Runs, "run"), words.Plural(r.Requests, "request"), words.Plural(r.Commands, "command"))
}

// writeFacts says what was gated, and on what.
func (r *Result) writeFacts(out io.Writer) {
	hashed := func(items []string, name, hash string) []string {
		if hash == "" {
			return items
		}
		return append(items, inert(fmt.Sprintf("%s %.12s", name, hash)))
	}
	a, s := &r.Artifact, &r.Settings
	subject := hashed([]string{inert(cmp.Or(a.Path, "linked in")), inert(cmp.Or(a.Kind, "not loaded"))}, "sha256", a.SHA256)
	settings := hashed([]string{"doorbell " + inert(s.Doorbell)}, "spec", s.SpecSHA256)
	settings = hashed(hashed(settings, "profile", s.ProfileSHA256), "workload", s.WorkloadSHA256)
	if s.Seeds > 0 {
		settings = append(settings, fmt.Sprintf("seeds %d to %d", s.FirstSeed, s.FirstSeed+s.Seeds-1))
	}
	words.WriteList(out, "driver", subject)
	words.WriteList(out, "settings", settings)
	if r.Runs == 0 {
		return
	}
	var stages, rejections []string
	for _, stage := range r.Stages {
		stages = append(stages, inert(stage.Name)+" "+stage.standing())
	}
	for _, reason := range slices.Sorted(maps.Keys(r.Rejections)) {
		if times := r.Rejections[reason]; times > 0 {
			rejections = append(rejections, inert(reason)+" "+words.Grouped(times))
		}
	}
	words.WriteList(out, "runs", stages)
	if r.Workload != nil {
		words.WriteList(out, "workload", []string{r.Workload.String()})
	}
	words.WriteList(out, "rejections", rejections)
	words.WriteList(out, "reached", []string{
		words.Plural(r.Reached.HighLBAs, "command") + " past LBA 2^32",
		words.Plural(r.Reached.ChainedLists, "chained PRP list"),
		words.Plural(r.Reached.LongestLife, "command") + " in one instance",
	})
}

func (s *Stage) standing() string {
	text := words.Grouped(s.Runs)
	if s.Runs == 0 {
		return "not run"
	}
	if s.Runs < s.Planned {
		text += " of " + words.Grouped(s.Planned)
	}
	if s.Failed > 0 {
		text += " (" + words.Grouped(s.Failed) + " failed)"
	}
	return text
}
