package linux

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/doorbell/doorbell/internal/junit"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw"
)

// WriteJSON writes the report as one object.
func WriteJSON(w io.Writer, r *Report) error { return words.WriteJSON(w, r) }

// shownLines of a list or of a program's output are in the text. The JSON has more.
const shownLines = 8

// WriteText writes the report for a person, with the verdict last.
func WriteText(w io.Writer, r *Report) error {
	out := bufio.NewWriter(w)
	line := words.Labelled(out)
	list := func(label string, count uint64, items []string) {
		line(label, "%d", count)
		for _, item := range items[:min(len(items), shownLines)] {
			line("", "%s", item)
		}
	}
	line("guest", "Linux %s in QEMU, with %s; %s", cmp.Or(r.Kernel, "did not start"), words.Plural(uint64(r.Processors), "processor"), words.Plural(uint64(r.Boots), "boot"))
	line("driver", "%s, disk %s; it is not mediated, so nothing checks its commands before they run", cmp.Or(r.Driver, "none"), cmp.Or(r.Disk, "none"))
	line("seed", "%d; the guest's timing does not replay, so another run with it will differ", r.Seed)
	words.WriteList(out, "commands", words.Counts(r.CommandsByName))
	words.WriteList(out, "failed with", words.Counts(r.Statuses))
	controller := "QEMU's controller"
	if r.Controller == "model" {
		controller = "the model"
		line("extremes", "%d in flight, %s in one transfer, %s in one discard", r.MostInFlight, words.Size(uint64(r.LongestBytes)), words.Plural(uint64(r.MostRanges), "range"))
		line("controller", "%s used, %s by %s, %s", words.Plural(uint64(len(r.IOQueues)), "I/O queue"),
			words.Plural(r.Interrupts, "interrupt"), cmp.Or(r.InterruptMode, "no means"), words.Plural(r.Resets, "reset"))
		words.WriteList(out, "faults", words.Counts(r.Faults))
		if r.Lie != "" {
			line("lie", "%s, told of %s", r.Lie, words.Plural(r.LiesTold, "command"))
		}
		for i, cut := range r.PowerCuts {
			line(fmt.Sprint("power cut ", i+1), "%s in flight", words.Plural(uint64(cut.InFlight), "command"))
		}
		var breaches []string
		for _, b := range r.Breaches {
			breaches = append(breaches, fmt.Sprintf("%s: %s", b.Kind, b.Detail))
		}
		list("NVMe breaches", r.BreachCount, breaches)
	}
	list("complaints", uint64(len(r.KernelComplaints)), r.KernelComplaints)
	for _, c := range r.Cases {
		line(string(c.Status), "%s", strings.TrimSuffix(c.Name+": "+c.Detail, ": "))
		if quoted := words.Quoted(c.Output); c.Status == realhw.Failed {
			for _, text := range quoted[max(0, len(quoted)-shownLines):] {
				line("", "%s", text)
			}
		}
	}
	fmt.Fprintln(out)
	for _, v := range r.Violations {
		fmt.Fprintf(out, "%s: %s\n  blame:    the %s\n\n", v.Check, words.Printable(v.Message), v.Blame)
	}
	words.WriteInconclusive(out, r.Inconclusive)
	fmt.Fprintf(out, "%s: %s from Linux in QEMU, on %s\n", strings.ToUpper(string(r.Verdict)), words.Plural(r.Commands, "command"), controller)
	return out.Flush()
}

// WriteJUnit writes a test case for each case and each violation.
func WriteJUnit(w io.Writer, r *Report) error {
	var cases []junit.Case
	for _, c := range r.Cases {
		one := junit.Case{Class: "doorbell.linux", Name: c.Name}
		switch problem := (&junit.Problem{Message: words.Printable(c.Detail), Detail: words.Inert(c.Output)}); c.Status {
		case realhw.Failed:
			one.Failure = problem
		case realhw.Skipped:
			one.Skipped = problem
		}
		cases = append(cases, one)
	}
	for _, v := range r.Violations {
		cases = append(cases, junit.Case{Class: "doorbell.check", Name: string(v.Check), Failure: &junit.Problem{Message: words.Printable(v.Message)}})
	}
	return junit.Write(w, junit.AppendInconclusive(cases, "doorbell.linux", r.Inconclusive), r.Elapsed)
}
