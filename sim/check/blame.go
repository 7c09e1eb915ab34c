package check

import (
	"cmp"
	"slices"
)

// Blame says who broke a rule.
type Blame string

const (
	// BlameMediator is the mediator or its specification.
	BlameMediator Blame = "mediator"
	// BlameDriver is a driver that made no hostile move, but is faulty.
	BlameDriver Blame = "driver"
	// BlameDevice is a device that was told the right thing and did another.
	BlameDevice Blame = "device"
)

// settleBlame decides the blame that depends on what the other checks found, and puts the mediator's violations first.
//
// Violations about wrong data come with none. The device is at fault only if it got the right commands and
// its answers were passed on unchanged. If every read fits the commands at the doorbell, a history that is
// not linearizable is the mediator's fault.
//
// The blame moves from a driver to the mediator if a wrong command has been committed, or if the mediator
// broke a rule first, since the driver may then have been misled or handed a request in an impossible state.
func settleBlame(violations []Violation) {
	var wrongCommand, mediatorFailed, blocksWrong bool
	for _, v := range violations {
		switch v.Check {
		case Refinement:
			wrongCommand, mediatorFailed = true, true
		case Silence, DMA, Results:
			mediatorFailed = true
		case Order:
			blocksWrong = true
		case Durability:
			blocksWrong, mediatorFailed = true, mediatorFailed || v.Blame == BlameMediator
		}
	}
	for i := range violations {
		switch v := &violations[i]; {
		case v.Blame == "" && blocksWrong && !mediatorFailed:
			v.Blame = BlameDevice
		case v.Blame == "":
			v.Blame = BlameMediator
		}
	}
	slices.SortStableFunc(violations, func(a, b Violation) int { return cmp.Compare(rank(a.Blame), rank(b.Blame)) })
	for i := range violations {
		v := &violations[i]
		cameFirst := func(other Violation) bool { return other.Blame == BlameMediator && foundAt(other) <= foundAt(*v) }
		if v.Blame == BlameDriver && (wrongCommand || slices.ContainsFunc(violations, cameFirst)) {
			v.Blame, v.Message = BlameMediator, "in a run where the mediator is at fault, "+v.Message
		}
	}
}

func rank(who Blame) int {
	if who == BlameMediator {
		return 0
	}
	return 1
}

// foundAt is the last entry that a violation rests on.
func foundAt(v Violation) int {
	if len(v.Entries) == 0 {
		return noEntry
	}
	return v.Entries[len(v.Entries)-1]
}
