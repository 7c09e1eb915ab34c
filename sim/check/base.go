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
	name Name
	// first is the mediator's, and ofDriver a driver's. They are kept apart so that a driver's hides none of the mediator's.
	first, ofDriver *Violation
	// provisional comes before first, but is withdrawn if the reset that is under way turns out to excuse it.
	provisional *Violation
}

// fail blames the mediator for the current entry. The related entry, which may be
// noEntry, is the earlier one that makes it wrong.
func (c *baseCheck) fail(request trace.RequestID, related int, format string, args ...any) {
	if c.first == nil {
		c.first = c.violation(BlameMediator, request, related, fmt.Sprintf(format, args...))
	}
}

// blameDriver is like fail.
func (c *baseCheck) blameDriver(request trace.RequestID, related int, format string, args ...any) {
	if c.ofDriver == nil {
		c.ofDriver = c.violation(BlameDriver, request, related, fmt.Sprintf(format, args...))
	}
}

func (c *baseCheck) violation(who Blame, request trace.RequestID, related int, message string) *Violation {
	return &Violation{c.name, who, request, message, sortedEntries(c.lookUp(request).submitEntry, related, c.proposal.entry, c.entry)}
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
