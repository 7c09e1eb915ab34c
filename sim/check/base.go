package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// baseCheck is what the checks are built on: the ledger, and the check's first violation.
type baseCheck struct {
	*ledger
	name  Name
	first *Violation
	// provisional comes before first, but is withdrawn if the reset that is under way turns out to excuse it.
	provisional *Violation
}

// fail blames the mediator for the current entry. The related entry, which may be
// noEntry, is the earlier one that makes it wrong.
func (c *baseCheck) fail(request trace.RequestID, related int, format string, args ...any) {
	c.blame(BlameMediator, request, related, format, args...)
}

func (c *baseCheck) blame(who Blame, request trace.RequestID, related int, format string, args ...any) {
	if c.first == nil {
		c.first = &Violation{
			Check: c.name, Blame: who, Request: request, Message: fmt.Sprintf(format, args...),
			Entries: sortedEntries(c.lookUp(request).submitEntry, related, c.proposal.entry, c.entry),
		}
	}
}

// failAbsent reports that a request which is not pending got something, and says what became of it.
func (c *baseCheck) failAbsent(request trace.RequestID, got string) {
	if c.first == nil {
		past := c.lookUp(request)
		c.fail(request, past.fateEntry, "request %d %s, yet it got %s", request, past.fate, got)
	}
}

// provisionally runs a rule, and holds back any violation that it finds.
func (c *baseCheck) provisionally(rule func()) {
	if c.first == nil && c.provisional == nil {
		rule()
		c.first, c.provisional = nil, c.first
	}
}

// withdrawFrom drops a provisional violation that was found at or after an entry.
func (c *baseCheck) withdrawFrom(entry int) {
	if c.provisional != nil && slices.Max(c.provisional.Entries) >= entry {
		c.provisional = nil
	}
}

// confirm makes a provisional violation final.
func (c *baseCheck) confirm() { c.first, c.provisional = cmp.Or(c.provisional, c.first), nil }

// sortedEntries sorts entries, and leaves out repeats and the negative ones, which name none.
func sortedEntries(entries ...int) []int {
	entries = slices.DeleteFunc(entries, func(entry int) bool { return entry < 0 })
	slices.Sort(entries)
	return slices.Compact(entries)
}
