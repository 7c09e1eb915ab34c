// Package check judges a trace against what a block device owes its client.
//
// It is a second statement of the mediator's rules, and shares no code with the
// first: it reads a trace and nothing else, and decodes raw commands itself. So it
// catches a defective specification as well as a defective mediator. Verdicts,
// answers to Observe and log records are claims to verify, never evidence of what
// reached the device.
package check

import (
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Name names a check, for the guarantee that it holds.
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

// Names lists the checks, in the order in which a Report lists their violations.
func Names() []Name { return slices.Clone(allNames[:]) }

// Blame says who broke a rule.
type Blame string

const (
	// BlameMediator is the mediator or its specification.
	BlameMediator Blame = "mediator"
	// BlameDriver is a driver that made no hostile move, and is faulty all the same.
	BlameDriver Blame = "driver"
	// BlameDevice is a device that was told the right thing and did another.
	BlameDevice Blame = "device"
)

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
	// LinearizabilityBudget bounds Porcupine's search, in steps. Zero means the default.
	LinearizabilityBudget int
	// Unstamped says that blocks hold the clients' own data, which does not name the request that
	// wrote it. What reads return is then not judged: order and linearizability are skipped, and
	// durability judges only whether each promise was earned.
	Unstamped bool
}

// Report is the judgement of one trace, which passes when both lists are empty.
type Report struct {
	// Violations holds the first of each broken check, in the order of Names.
	Violations []Violation
	// Inconclusive says what could not be decided.
	Inconclusive []string
}

// Trace runs every check on a trace.
func Trace(t *trace.Trace, options Options) Report { return new(Checker).Check(t, options) }

// Checker checks one trace after another, and reuses its memory between them. The
// zero value is ready for use, by one goroutine at a time.
type Checker struct {
	protocol protocolChecker
	blocks   blockChecker
	history  historyChecker

	buffer  trace.Trace
	options Options
	custom  []customCheck
	stream  Stream
	closed  bool
}

// Begin starts a run. The custom checks should have passed [ValidateCustom].
func (c *Checker) Begin(setup *trace.Setup, options Options, custom ...Custom) {
	c.buffer, c.options = trace.Trace{Setup: *setup, Entries: c.buffer.Entries[:0]}, options
	c.custom, c.stream, c.closed = c.custom[:0], Stream{}, false
	for _, definition := range custom {
		c.custom = append(c.custom, startCustom(definition, &c.buffer.Setup))
	}
}

// Record takes the run's next entry.
func (c *Checker) Record(entry trace.Entry) {
	if c.closed {
		c.buffer.Entries, c.closed = c.buffer.Entries[:0], false
		for i := range c.custom {
			c.custom[i].first = nil
		}
	}
	for i := range c.custom {
		c.custom[i].record(entry, len(c.buffer.Entries))
	}
	if e, ok := entry.Event.(*trace.LogStored); ok && e != nil && e.Len() > len(e.Records) {
		kept := &trace.LogStored{Damage: e.Damage}
		for record := range e.All() {
			kept.Records = append(kept.Records, *record)
			kept.Records[len(kept.Records)-1].Side = slices.Clone(record.Side)
		}
		entry.Event = kept
	}
	c.buffer.Entries = append(c.buffer.Entries, entry)
}

// Report judges the entries so far.
func (c *Checker) Report() (report Report) {
	if c.options.Unstamped {
		report, c.closed = c.stream.Check(&c.buffer), true
	} else {
		report = c.Check(&c.buffer, c.options)
	}
	for _, custom := range c.custom {
		if custom.first != nil {
			report.Violations = append(report.Violations, *custom.first)
		}
	}
	return report
}

// Check runs every check on a trace. The report does not refer to the checker's memory.
func (c *Checker) Check(t *trace.Trace, options Options) Report {
	if t == nil {
		return Report{Inconclusive: []string{"there is no trace"}}
	}
	violations, malformed := c.protocol.check(t)
	report := Report{Violations: violations}
	if malformed != "" {
		report.Inconclusive = []string{malformed}
		return report
	}
	if !c.protocol.finished {
		report.Inconclusive = []string{"the trace breaks off before the end of its run"}
	}
	report.Violations = append(report.Violations, c.blocks.check(t)...)
	if c.blocks.lookahead == 0 && len(t.Entries) > 0 {
		report.Inconclusive = append(report.Inconclusive, orderGaveUp)
	}
	if !options.SkipLinearizability {
		violation, inconclusive := c.history.check(t, options.LinearizabilityBudget)
		if violation != nil {
			report.Violations = append(report.Violations, *violation)
		}
		if inconclusive != "" {
			report.Inconclusive = append(report.Inconclusive, inconclusive)
		}
	}
	slices.SortStableFunc(report.Violations, func(a, b Violation) int {
		return slices.Index(allNames[:], a.Check) - slices.Index(allNames[:], b.Check)
	})
	blameForWrongData(report.Violations)
	excuseDrivers(report.Violations)
	return report
}

// blameForWrongData settles the violations that name nobody. The device is at fault
// only if it was told the right things and its answers were passed on truly. A history
// that is not linearizable, though every read fits the commands at the doorbell, is
// the mediator's doing.
func blameForWrongData(violations []Violation) {
	mediatorFailed, blocksWrong := false, false
	for _, v := range violations {
		switch v.Check {
		case Refinement, Silence, DMA, Results:
			mediatorFailed = true
		case Order:
			blocksWrong = true
		case Durability:
			blocksWrong, mediatorFailed = true, mediatorFailed || v.Blame == BlameMediator
		}
	}
	for i := range violations {
		switch v := &violations[i]; {
		case v.Blame != "":
		case mediatorFailed || !blocksWrong:
			v.Blame = BlameMediator
		default:
			v.Blame = BlameDevice
		}
	}
}

// excuseDrivers blames no honest driver once a wrong command has been committed,
// since it may then have been handed a request in a state that cannot be.
func excuseDrivers(violations []Violation) {
	if !slices.ContainsFunc(violations, func(v Violation) bool { return v.Check == Refinement }) {
		return
	}
	for i := range violations {
		if violations[i].Blame == BlameDriver {
			violations[i].Blame = BlameMediator
		}
	}
}
