package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/htmlpage"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// maxCited is more entries than any check cites.
const maxCited = 12

type failureView struct {
	*campaign.Failure
	// ID starts every anchor of the failure.
	ID                       string
	Culprit, SeenIn, Command string
	Drawn                    bool

	Cited       []citedEvent
	Comparisons []comparison
	Timelines   []timelineView
	Lanes       *lanes
	Source      listed[string]
	// Printed is the end of the driver's stderr.
	Printed []string
}

type citedEvent struct {
	// Anchor is empty when the trace was not kept.
	Anchor, Text string
	Violating    bool
}

func describeFailure(s *campaign.Summary, i int, options HTMLOptions) failureView {
	f := &s.Failures[i]
	view := failureView{Failure: f, ID: fmt.Sprintf("f%d", i+1), Culprit: culprits[f.Blame]}
	if len(s.Cases) == 0 {
		view.SeenIn = seenIn(f)
	}
	switch {
	case f.Path == "":
	case s.OfTraces:
		view.Command = "doorbell check " + words.ShellWord(f.Path)
	default:
		view.Command = replayCommand(f, options.SpecPath)
	}
	return view
}

// draw adds the parts that take room.
func (v *failureView) draw() {
	printed := words.Quoted(v.Stderr)
	v.Printed = printed[max(len(printed)-words.MaxStderrLines, 0):]
	if v.Scenario != nil {
		v.Source = sourceLines(v.Scenario.String())
	}
	if v.Evidence == nil {
		for _, line := range firstOf(v.Events, maxCited).Items {
			v.Cited = append(v.Cited, citedEvent{Text: line})
		}
		return
	}
	t, violation := &v.Evidence.Trace, v.Evidence.Violation
	violating := violatingEntry(t, violation)
	cited := firstOf(violation.Entries, maxCited).Items
	for i, line := range t.Lines(cited) {
		v.Cited = append(v.Cited, citedEvent{anchor(v.ID, cited[i]), line, cited[i] == violating})
	}
	v.Comparisons = compare(t, violation, violating)
	for _, timeline := range check.Timelines(t, violation) {
		v.Timelines = append(v.Timelines, drawTimeline(timeline, violation.Request))
	}
	v.Lanes = drawLanes(t, v.ID, cited, violating)
}

func anchor(id string, entry int) string { return fmt.Sprintf("%s-e%d", id, entry) }

// violatingEntry is the last that the violation cites. But wrong data is wrong when
// it is returned, though the write that it came from may end later.
func violatingEntry(t *trace.Trace, v check.Violation) int {
	if len(v.Entries) == 0 {
		return len(t.Entries) - 1
	}
	if v.Check == check.Order || v.Check == check.Linearizability || v.Check == check.Durability {
		for _, entry := range v.Entries {
			if result, ok := t.Entries[entry].Event.(*trace.Result); ok && result.Request == v.Request {
				return entry
			}
		}
	}
	return slices.Max(v.Entries)
}

func sourceLines(text string) listed[string] {
	lines, room := strings.Split(strings.TrimSuffix(text, "\n"), "\n"), scenarioBytes
	for i := range lines {
		lines[i] = htmlpage.Clip(strings.ReplaceAll(lines[i], "\t", "    "), htmlpage.MessageBytes)
		if room -= len(lines[i]) + 1; room < 0 {
			return firstOf(lines, i)
		}
	}
	return listed[string]{Items: lines}
}

// maxCuts bounds the power cuts drawn on a timeline.
const maxCuts = 16

type timelineView struct {
	check.Timeline
	Bars []bar
	// Cuts, like a bar's ends, are percentages of the width.
	Cuts        []string
	CutsLeftOut int
}

type bar struct{ Label, Value, Class, Left, Width string }

// drawTimeline spaces calls, returns and power cuts evenly, since only their order counts.
func drawTimeline(timeline check.Timeline, subject trace.RequestID) timelineView {
	var times []int
	for _, op := range timeline.Operations {
		times = append(times, op.Call, op.Return)
	}
	first, last := slices.Min(times), slices.Max(times)
	cuts := slices.DeleteFunc(slices.Clone(timeline.PowerCuts), func(cut int) bool { return cut < first || cut > last })
	view := timelineView{Timeline: timeline, CutsLeftOut: max(len(cuts)-maxCuts, 0)}
	cuts = cuts[view.CutsLeftOut:]
	times = slices.Compact(slices.Sorted(slices.Values(append(times, cuts...))))
	place := func(at int) float64 { return 100 * (float64(slices.Index(times, at)) + 0.5) / float64(len(times)) }
	for _, cut := range cuts {
		view.Cuts = append(view.Cuts, fmt.Sprintf("%.2f", place(cut)))
	}
	for _, op := range timeline.Operations {
		b := barOf(op, subject)
		b.Left, b.Width = fmt.Sprintf("%.2f", place(op.Call)), fmt.Sprintf("%.2f", place(op.Return)-place(op.Call))
		view.Bars = append(view.Bars, b)
	}
	return view
}

func barOf(op check.Operation, subject trace.RequestID) bar {
	b := bar{Label: fmt.Sprintf("r%d %v", op.Submit.Request, op.Submit.Op), Class: "change"}
	if op.Submit.Durable {
		b.Label += ", durable"
	} else if op.Submit.Audit {
		b.Label += "-back"
	}
	switch {
	case op.Culprit:
		b.Class, b.Value = "culprit", "✕ sees "+op.Value
	case op.Submit.Op == trace.Read:
		b.Class, b.Value = "read", "sees "+op.Value
	case op.Submit.Op == trace.Flush:
		b.Class = "flush"
	case op.Doubtful:
		b.Class, b.Value = "doubtful", "may leave "+op.Value
	default:
		b.Value = "leaves " + op.Value
	}
	if op.Submit.Request == subject {
		b.Class += " subject"
	}
	return b
}
