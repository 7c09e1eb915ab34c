package realhw

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/junit"
	"github.com/doorbell/doorbell/internal/words"
)

// WriteJSON writes the report as one object. An empty list is [], never null.
func WriteJSON(w io.Writer, r *Report) error {
	whole := *r
	whole.Violations, whole.Inconclusive, whole.Drives = listed(r.Violations), listed(r.Inconclusive), []*DriveReport{}
	for _, drive := range r.Drives {
		d := *drive
		d.Conformance, d.Breaches, d.Differences = listed(d.Conformance), listed(d.Breaches), listed(d.Differences)
		d.Latency, d.Scenarios, d.PowerCuts = listed(d.Latency), listed(d.Scenarios), listed(d.PowerCuts)
		d.MediatedLatency, d.FailedCommands = listed(d.MediatedLatency), listed(d.FailedCommands)
		d.LatencySamples = listed(d.LatencySamples)
		whole.Drives = append(whole.Drives, &d)
	}
	return words.WriteJSON(w, whole)
}

func listed[T any](list []T) []T { return append([]T{}, list...) }

// WriteJUnit writes a test case for each case of devicetest, each scenario, each
// drive's seeds and each violation. A reduced scenario shows as skipped, since it
// is not the one that its name promises.
func WriteJUnit(w io.Writer, r *Report) error {
	var cases []junit.Case
	for _, d := range r.Drives {
		class := "doorbell." + d.Serial
		for _, c := range d.Conformance {
			if i := slices.IndexFunc(d.Breaches, func(breach Case) bool { return breach.Name == c.Name }); i >= 0 {
				c = d.Breaches[i]
			}
			cases = append(cases, c.junit(class+".devicetest"))
		}
		for _, c := range d.Scenarios {
			cases = append(cases, c.junit(class+".scenario"))
		}
		if seeds := (Case{Name: "seeds", Status: Passed}); d.Seeds.Run > 0 {
			if d.Seeds.Passed < d.Seeds.Run {
				seeds.Status, seeds.Detail = Failed, fmt.Sprintf("%d of %d passed", d.Seeds.Passed, d.Seeds.Run)
			}
			cases = append(cases, seeds.junit(class))
		}
	}
	for _, v := range r.Violations {
		var detail strings.Builder
		v.writeText(&detail)
		cases = append(cases, junit.Case{Class: "doorbell.check", Name: string(v.Check), Failure: &junit.Problem{Message: v.Message, Detail: detail.String()}})
	}
	conclusive := junit.Case{Class: "doorbell.run", Name: "conclusive"}
	if len(r.Inconclusive) > 0 {
		conclusive.Error = junit.Inconclusive(r.Inconclusive[0], strings.Join(r.Inconclusive, "\n"))
	}
	return junit.Write(w, append(cases, conclusive), r.Elapsed)
}

func (c Case) junit(class string) junit.Case {
	one := junit.Case{Class: class, Name: c.Name}
	switch c.Status {
	case Failed:
		var detail strings.Builder
		c.writeEvidence(labelledLines(&detail))
		one.Failure = &junit.Problem{Message: c.Detail, Detail: detail.String()}
	case Inconclusive:
		one.Error = junit.Inconclusive(c.Detail, "")
	case Skipped, Reduced:
		one.Skipped = &junit.Problem{Message: fmt.Sprintf("%s: %s", c.Status, c.Detail)}
	}
	return one
}
