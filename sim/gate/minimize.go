package gate

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// shrinkEvents bounds the driver's work for one failure. It is no time, so that every
// kind of driver gets the same counterexample on every machine.
const shrinkEvents = 60_000

// minimize returns the smallest failure with the same cause that it can afford to find.
func (b *bench) minimize(f Failure) Failure {
	if len(b.config.Scenarios) == 0 && b.ctx.Err() == nil {
		if !b.try(&f, alone(&f)) && !f.isSlow() {
			b.try(&f, upTo(&f))
		}
		if !f.isSlow() && b.spent < shrinkEvents {
			b.try(&f, b.shrink(&f))
			b.bisect(&f, func(s *scenario.Step) *uint64 { return &s.Blocks })
			b.bisect(&f, func(s *scenario.Step) *uint64 { return &s.LBA })
		}
	}
	script := *f.Scenario
	script.Comment = fmt.Sprintf("Found by the gate in %s.\n%s: %s", inert(f.FoundIn), f.Check, inert(f.Message))
	if source := b.config.Spec.Source(); source != spec.NVMe().Source() {
		script.Spec = source
	}
	f.Scenario = &script
	return f
}

// isSlow reports whether showing the failure once more would use up a limit of time or memory.
func (f *Failure) isSlow() bool {
	return f.Check == Check(confine.Hang) || f.Check == Check(confine.Memory)
}

// try replaces the failure if the scenario has one of the same cause.
func (b *bench) try(f *Failure, script *scenario.Scenario) bool {
	if script == nil {
		return false
	}
	o, err := b.runOnce(&trial{name: f.FoundIn, seed: f.Seed, script: script})
	if err != nil || b.ctx.Err() != nil {
		return false
	}
	i := slices.IndexFunc(o.failures, func(other Failure) bool { return other.cause() == f.cause() })
	if i >= 0 {
		*f = o.failures[i]
	}
	return i >= 0
}

// submission returns the index of the step that makes the failure's request, or -1.
func (f *Failure) submission() int {
	return slices.IndexFunc(f.Scenario.Steps, func(s scenario.Step) bool {
		return f.Request != nil && s.Verb.Submits() && uint64(s.Request) == f.Request.ID
	})
}

// alone is the failure's request by itself, which is all that most faults need.
func alone(f *Failure) *scenario.Scenario {
	i := f.submission()
	if i < 0 {
		return nil
	}
	step := f.Scenario.Steps[i]
	step.Driver = 0
	return &scenario.Scenario{Device: f.Scenario.Device, Mediator: f.Scenario.Mediator, Drivers: oneDriver(), Steps: []scenario.Step{step}}
}

// upTo leaves out the requests after the failure's, if there are any.
func upTo(f *Failure) *scenario.Scenario {
	i, script := f.submission(), *f.Scenario
	next := slices.IndexFunc(script.Steps[i+1:], func(s scenario.Step) bool { return s.Verb.Submits() })
	if i < 0 || next < 0 {
		return nil
	}
	script.Steps = script.Steps[:i+1+next]
	return &script
}

// bisect lowers a number of the failure's request to where the fault begins, which shrinking by halves stops short of.
func (b *bench) bisect(f *Failure, number func(*scenario.Step) *uint64) {
	// Nothing under low is worth trying. The first try is one less, since an edge is often the threshold itself.
	for low, first := uint64(0), true; b.spent < shrinkEvents && f.submission() >= 0; first = false {
		script := *f.Scenario
		script.Steps = slices.Clone(script.Steps)
		value := number(&script.Steps[f.submission()])
		if *value <= low {
			return
		}
		if *value--; !first {
			*value = low + (*value-low)/2
		}
		if tried := *value; !b.try(f, &script) {
			low = tried + 1
		}
	}
}

// shrink leaves the driver alone once the budget is spent: from then on no candidate fails.
func (b *bench) shrink(f *Failure) *scenario.Scenario {
	options, affordable := b.options(), true
	options.Drivers[driverName] = func() driver.Driver {
		if !affordable {
			return reference.New()
		}
		return b.newGuest()
	}
	options.MoreChecks = func(t *trace.Trace) (violations []check.Violation) {
		if affordable {
			violations = b.check(t)
		}
		affordable = b.spent < shrinkEvents && b.ctx.Err() == nil
		return violations
	}
	name := check.Name(f.cause())
	if slices.Contains(check.Names(), check.Name(f.Check)) {
		name = check.Name(f.Check)
	}
	short, _ := shrink.Scenario(f.Scenario, options, name) // it is nil after an error
	return short
}
