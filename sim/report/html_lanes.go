package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// The lanes hold so many entries before and after the violating one, and on each side of any other that is cited.
	entriesBefore, entriesAfter, entriesBeside = 200, 30, 6
	// leastFolded is the shortest stretch of mappings and register writes that is folded.
	leastFolded = 3
)

type lanes struct {
	Rows           []laneRow
	Shown, Entries int
	// Rails is how many tokens are drawn abreast, and Crowded how many found no room.
	Rails, Crowded int
}

// laneRow is one event, a folded stretch of them, or a gap.
type laneRow struct {
	// entry is the first that the row stands for.
	entry                             int
	Anchor, Time, Class               string
	Client, Drivers, Mediator, Device string
	// Band runs across all the lanes.
	Band   string
	Folded []string
	Marks  []tokenMark
}

func drawLanes(t *trace.Trace, id string, cited []int, violating int) *lanes {
	shown := window(len(t.Entries), cited, violating)
	l := &lanes{Shown: len(shown), Entries: len(t.Entries)}
	next, lastTime := 0, ""
	for i, line := range t.Lines(shown) {
		entry := shown[i]
		l.addGap(t, next, entry)
		next = entry + 1
		row := rowOf(t.Entries[entry].Event, line)
		row.entry = entry
		if now := t.Entries[entry].At.String(); now != lastTime {
			row.Time, lastTime = now, now
		}
		if entry == violating {
			row.Anchor, row.Class = anchor(id, entry), row.Class+" violating"
		} else if slices.Contains(cited, entry) {
			row.Anchor, row.Class = anchor(id, entry), row.Class+" cited"
		}
		l.Rows = append(l.Rows, row)
	}
	l.addGap(t, next, len(t.Entries))
	l.fold()
	l.drawTokens(t, shown)
	return l
}

// window lists the entries to show, ascending.
func window(entries int, cited []int, violating int) (shown []int) {
	add := func(from, to int) {
		for entry := max(from, 0); entry <= min(to, entries-1); entry++ {
			shown = append(shown, entry)
		}
	}
	if entries <= entriesBefore+entriesAfter {
		add(0, entries)
	}
	add(violating-entriesBefore, violating+entriesAfter)
	for _, entry := range cited {
		add(entry-entriesBeside, entry+entriesBeside)
	}
	slices.Sort(shown)
	return slices.Compact(shown)
}

func (l *lanes) addGap(t *trace.Trace, from, to int) {
	if from == to {
		return
	}
	var faults, crashes uint64
	for _, entry := range t.Entries[from:to] {
		switch entry.Event.(type) {
		case *trace.Fault:
			faults++
		case *trace.Crash, *trace.PowerCut:
			crashes++
		}
	}
	text := words.Plural(uint64(to-from), "event") + " left out"
	if faults+crashes > 0 {
		text += fmt.Sprintf(" (faults: %s; crashes and power cuts: %s)", words.Grouped(faults), words.Grouped(crashes))
	}
	l.Rows = append(l.Rows, laneRow{entry: from, Class: "gap", Band: text})
}

// rowOf takes an event's line of the trace's text, which starts with its source.
func rowOf(event trace.Event, line string) laneRow {
	source, text, _ := strings.Cut(line, " ")
	text = strings.TrimLeft(text, " ")
	row := laneRow{Class: classOf(event)}
	switch source {
	case "client":
		row.Client = text
	case "driver":
		row.Drivers = text
	case "mediator":
		row.Mediator = text
	case "log":
		row.Mediator = "log " + text
	case "bus":
		row.Device = text
	default:
		row.Band = text
	}
	if _, ok := event.(*trace.Observe); ok {
		answer := strings.LastIndex(text, ": ")
		row.Drivers, row.Mediator = text[:answer], text[answer+2:]
	}
	return row
}

// routine is the class of mappings and register writes.
const routine = "plumbing"

func classOf(event trace.Event) string {
	switch e := event.(type) {
	case *trace.Map, *trace.Unmap, *trace.RegisterWrite:
		return routine
	case *trace.LogAppend, *trace.LogFlush, *trace.LogStored, *trace.Idle, *trace.End, *trace.Attach, *trace.Progress, *trace.Tick, *trace.Wake:
		return "quiet"
	case *trace.Fault:
		return "fault"
	case *trace.Crash, *trace.PowerCut, *trace.Livelock:
		return "crash"
	case *trace.Strike:
		return "hostile"
	case *trace.Stop, *trace.StartFailed, *trace.Panic, *trace.DMAFault, *trace.MemoryChanged, *trace.Refusal:
		return "refused"
	case *trace.Observe:
		return cmp.Or(when(e.Reason != trace.Accepted, "refused"), when(e.Move != "", "hostile"))
	case *trace.Propose:
		return when(e.Move != "", "hostile")
	case *trace.Verdict:
		return when(e.Reason != trace.Accepted, "refused")
	case *trace.Completion:
		return when(e.Status != 0, "refused")
	}
	return ""
}

// fold makes one row of each stretch of routine events that happened at one time.
func (l *lanes) fold() {
	var rows []laneRow
	for rest := l.Rows; len(rest) > 0; {
		row, n := rest[0], 1
		for row.Class == routine && n < len(rest) && rest[n].Class == routine && rest[n].Time == "" {
			n++
		}
		if n < leastFolded {
			n = 1
		} else {
			for _, folded := range rest[:n] {
				row.Folded = append(row.Folded, folded.Device)
			}
		}
		rows, rest = append(rows, row), rest[n:]
	}
	l.Rows = rows
}
