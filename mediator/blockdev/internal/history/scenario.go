package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

const (
	maxScenarioBytes = 1 << 20
	// maxDataBytes bounds what a scenario reads and writes, and so the time and the memory of its replay.
	maxDataBytes = 256 << 20
	// maxCarried bounds the requests that are pending where a scenario begins.
	maxCarried = 4 << 10
	// With more than maxCheckedPending requests at once, the check of linearizability might give up, and no driver could pass.
	maxCheckedPending = 8
	// maxQuotedBytes bounds each text from a driver or a user in the comment.
	maxQuotedBytes = 200
)

// Case is what a scenario needs besides the history.
type Case struct {
	Geometry adapter.Geometry
	// Config has its specification and its limits filled in.
	Config mediator.Config
	// Subject is the request concerned, or zero. Verdict is zero unless a message was refused.
	Subject driver.RequestID
	Verdict driver.Verdict
	// These are for the reader.
	Kind, Driver, SHA256, Detail string
}

// Snapshot is the end of a history, as it was at an incident.
type Snapshot struct {
	Case
	// carried holds the dispatches of the requests that are pending at its start.
	carried map[driver.RequestID]entry
	entries []entry
	// forgotten counts the requests that ended before it.
	forgotten uint64
	isCut     bool
}

// Snapshot only copies the history. Writing it takes much longer, and can be done where no request waits for it.
func (r *Recorder) Snapshot(c Case) *Snapshot {
	r.lock.Lock()
	defer r.lock.Unlock()
	s := &Snapshot{Case: c, carried: map[driver.RequestID]entry{}, entries: r.entries(), forgotten: r.forgotten, isCut: r.count > maxEntries}
	maps.Copy(s.carried, r.older)
	return s
}

// Scenario returns the text of a scenario file, of at most 1 MiB.
func (s *Snapshot) Scenario() string {
	s.cut(s.overDataLimit())
	for {
		text := s.write()
		if len(text) <= maxScenarioBytes || len(s.entries) == 0 {
			return text
		}
		// Some more than the excess goes, so that one cut is usually enough.
		kept := float64(maxScenarioBytes) / float64(len(text)) * 0.95
		s.cut(len(s.entries) - int(kept*float64(len(s.entries))))
	}
}

// cut drops so many of the oldest entries.
func (s *Snapshot) cut(count int) {
	for i := range count {
		if keepIfPending(s.carried, &s.entries[i]) {
			s.forgotten++
		}
	}
	s.entries, s.isCut = s.entries[count:], s.isCut || count > 0
}

// overDataLimit returns how many entries must go for the rest to keep to maxDataBytes.
func (s *Snapshot) overDataLimit() int {
	var total uint64
	for i := len(s.entries) - 1; i >= 0; i-- {
		if e := &s.entries[i]; e.kind == dispatched && e.op.MovesData() {
			if total += e.amount * uint64(s.Geometry.BlockBytes); total > maxDataBytes {
				return i + 1
			}
		}
	}
	return 0
}

// opening returns the carried requests in the order of their dispatch. Of too many, it keeps the subject and the latest.
func (s *Snapshot) opening() []entry {
	all := slices.SortedFunc(maps.Values(s.carried), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.request, b.request))
	})
	excess := max(len(all)-maxCarried, 0)
	if i := slices.IndexFunc(all[:excess], func(e entry) bool { return e.request == s.Subject }); i >= 0 {
		all[excess] = all[i]
	}
	return all[excess:]
}

func (s *Snapshot) write() string {
	c := &s.Case
	fitted := fit(c)
	w := newStepWriter(c, &fitted)
	w.replay(s.opening(), s.entries)
	drivers := w.encore()

	var text strings.Builder
	comment := func(format string, args ...any) { fmt.Fprintf(&text, "# "+format+"\n", args...) }
	comment("An incident in service: %s. Run it with: doorbell gate DRIVER --scenario FILE", quote(c.Kind))
	comment("Driver: %s, with the SHA-256 %s", quote(c.Driver), quote(c.SHA256))
	comment("Detail: %s", quote(c.Detail))
	if v := &c.Verdict; v.Clause != "" || v.Field != "" {
		comment("Refused by the clause %s, in the field %s: want %d, got %d", quote(v.Clause), quote(v.Field), v.Want, v.Got)
	}
	if r := w.requests[c.Subject]; r != nil {
		comment("The request concerned is r%d.", r.name)
	}
	if s.isCut {
		comment("The history was cut: the driver had ended %d requests before these. A trigger that counts from its start may not fire.", s.forgotten)
	} else {
		comment("The history is whole: it goes back to the driver's start.")
	}
	if len(w.leftOut) > 0 {
		comment("Requests that are left out, since each had an incident of its own: %d.", len(w.leftOut))
	}
	for _, departure := range fitted.departures {
		comment("%s", departure)
	}
	text.WriteString("doorbell-scenario 1\n")
	fitted.write(&text, w.start)
	if w.mostPending > maxCheckedPending {
		text.WriteString("skips linearizability\n")
	}
	text.WriteString(drivers + "\n")
	text.Write(w.text)
	return text.String()
}

// quote makes any text a short part of one line, in printable ASCII.
func quote(text string) string {
	if len(text) > maxQuotedBytes {
		text = text[:maxQuotedBytes] + "..."
	}
	// A CI runner that is shown the file would act on "##[".
	return strings.ReplaceAll(fmt.Sprintf("%+q", text), "#", `\x23`)
}
