package check

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// judge is what every protocol check is built on: the ledger, and the check's first violation.
type judge struct {
	*ledger
	name  Name
	first *Violation
}

// fail blames the mediator for the current entry. The related entry, which may be
// noEntry, is the earlier one that makes it wrong.
func (j *judge) fail(request trace.RequestID, related int, format string, args ...any) {
	j.blame(BlameMediator, request, related, format, args...)
}

func (j *judge) blame(who Blame, request trace.RequestID, related int, format string, args ...any) {
	if j.first != nil {
		return
	}
	entries := []int{j.submitOf(request), related, j.proposal.entry, j.entry}
	entries = slices.DeleteFunc(entries, func(entry int) bool { return entry == noEntry })
	slices.Sort(entries)
	j.first = &Violation{
		Check: j.name, Blame: who, Request: request, Message: fmt.Sprintf(format, args...), Entries: slices.Compact(entries),
	}
}

// submitOf searches the trace, since the ledger forgets requests that have ended.
func (j *judge) submitOf(request trace.RequestID) int {
	return slices.IndexFunc(j.entries[:j.entry], func(entry trace.Entry) bool {
		submit, ok := entry.Event.(*trace.Submit)
		return ok && submit.Request == request
	})
}

// failAbsent reports that a request which is not pending got something, and says what became of it.
func (j *judge) failAbsent(request trace.RequestID, got string) {
	if j.first != nil {
		return
	}
	fate, entry := j.fateOf(request)
	j.fail(request, entry, "request %d %s, yet it got %s", request, fate, got)
}

func (j *judge) fateOf(request trace.RequestID) (fate string, entry int) {
	if submit := j.submitOf(request); submit != noEntry {
		for entry = submit; entry < j.entry; entry++ {
			switch e := j.entries[entry].Event.(type) {
			case *trace.Result:
				if e.Request == request {
					return "had ended", entry
				}
			case *trace.Refusal:
				if e.Request == request {
					return "was refused", entry
				}
			case *trace.Crash, *trace.PowerCut:
				return "was lost to a crash", entry
			}
		}
	}
	return "was never submitted", noEntry
}
