package check

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Name identifies a check. Each is named for the guarantee that it tests.
type Name string

// The checks.
const (
	Refinement      Name = "refinement"
	Silence         Name = "silence"
	Tokens          Name = "tokens"
	DMA             Name = "dma"
	Results         Name = "results"
	Order           Name = "order"
	Linearizability Name = "linearizability"
	Durability      Name = "durability"
	Log             Name = "log"
	Progress        Name = "progress"
	Panic           Name = "panic"
	Livelock        Name = "livelock"
)

var allNames = [...]Name{
	Refinement, Silence, Tokens, DMA, Results, Order, Linearizability, Durability, Log, Progress, Panic, Livelock,
}

// Names lists the checks, in the order in which a Report lists the violations of one party.
func Names() []Name { return slices.Clone(allNames[:]) }

// Violation is a broken rule.
type Violation struct {
	Check Name
	Blame Blame
	// Request is the request that suffered, or zero.
	Request trace.RequestID
	// Message states the rule, and what happened instead.
	Message string
	// Entries are the indexes of the few trace entries that matter, ascending.
	Entries []int
}

// Options tune the checks. The zero value runs them all.
type Options struct {
	SkipLinearizability bool
	// LinearizabilityBudget bounds the search for an order, in steps, so that the verdict is the same on every
	// machine. Zero means 2^22 steps, and 256 more for each request.
	LinearizabilityBudget int
	// Unstamped says that blocks hold the clients' own data, which does not name the request that
	// wrote it. What reads return is then not judged: order and linearizability are skipped, and
	// durability judges only whether each promise was earned.
	Unstamped bool
	// FlatMemory lets the checks forget old details of a long run, as the package comment lists.
	// Without it, their memory grows with the run, and they miss nothing.
	FlatMemory bool
}

// Report is the result of the checks. A run passes when both lists are empty.
type Report struct {
	// Violations holds the first of each broken check, and then of each custom check. The mediator's
	// come first, and within a check its violation takes the place of an earlier one of a driver's.
	Violations []Violation
	// Inconclusive says what could not be decided.
	Inconclusive []string
}

// Trace runs every check on a trace.
func Trace(t *trace.Trace, options Options) Report { return new(Checker).Check(t, options) }

// Check runs every check on a trace: it calls Begin, Record for each entry, and Report.
func (c *Checker) Check(t *trace.Trace, options Options) Report {
	if t == nil {
		return Report{Inconclusive: []string{"there is no trace"}}
	}
	c.Begin(&t.Setup, options)
	for _, entry := range t.Entries {
		c.Record(entry)
	}
	return c.Report()
}

// Report judges the entries so far, as if the trace ended there. The report does not refer
// to the checker's memory.
//
// A report that comes straight after a [trace.End] closes a window of a longer run. The next
// entry starts a new window, whose report holds only its own violations, and numbers its entries
// from 0 again. At any other time, Report has no effect on the checker.
func (c *Checker) Report() (report Report) {
	c.windowClosed = c.lastWasEnd
	var found []*Violation
	for _, check := range c.protocolChecks() {
		found = append(found, cmp.Or(check.provisional, check.first, check.ofDriver))
	}
	if c.malformed == "" {
		order, durability := c.blocks.violations()
		linearizability, gaveUp := c.linearizability.verdict()
		found = append(found, order, durability, linearizability)
		c.linearizability.reported = linearizability != nil
		report.Inconclusive = c.undecided(gaveUp)
	} else {
		report.Inconclusive = []string{c.malformed}
	}
	report.add(found, c.ledger.windowStart)
	slices.SortStableFunc(report.Violations, func(a, b Violation) int {
		return slices.Index(allNames[:], a.Check) - slices.Index(allNames[:], b.Check)
	})
	if c.malformed == "" {
		settleBlame(report.Violations)
	}
	for i := range c.custom {
		report.add([]*Violation{c.custom[i].first}, c.ledger.windowStart)
	}
	return report
}

// undecided lists what keeps a well-formed trace from passing, besides its violations.
func (c *Checker) undecided(linearizability string) (reasons []string) {
	if !c.finished {
		reasons = append(reasons, "the trace breaks off before the end of its run")
	}
	if c.blocks.lostTrack && c.blocks.lostTrackEntry < c.ledger.windowStart {
		reasons = append(reasons, "order and durability stopped in an earlier window, where commands could not be told apart")
	}
	if linearizability != "" {
		reasons = append(reasons, linearizability)
	}
	return reasons
}

// add copies the violations that are not nil, and numbers their entries from the start of the window.
func (r *Report) add(violations []*Violation, windowStart int) {
	for _, v := range violations {
		if v != nil {
			entries := slices.Clone(v.Entries)
			for i := range entries {
				entries[i] -= windowStart
			}
			r.Violations = append(r.Violations, Violation{v.Check, v.Blame, v.Request, v.Message, sortedEntries(entries...)})
		}
	}
}

// Failed reports whether a violation has been found so far. It is cheap, and may lag behind
// Report, because some rules are judged a few thousand requests at a time.
func (c *Checker) Failed() bool {
	protocol := c.protocolChecks()
	return slices.ContainsFunc(protocol[:], func(check *baseCheck) bool { return check.first != nil || check.ofDriver != nil }) ||
		slices.ContainsFunc(c.custom, func(check customCheck) bool { return check.first != nil }) ||
		c.malformed == "" && cmp.Or(c.blocks.order.first, c.blocks.order.afterCut, c.blocks.durability.first, c.linearizability.first) != nil
}
