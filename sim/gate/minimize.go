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

// finding is a failure, with the run that showed it.
type finding struct {
	Failure
	// script gives that run again if the driver is deterministic. recording needs no
	// driver, and lacks the script's steps that could not happen.
	script, recording *scenario.Scenario
	digest            uint64
	// latest is the last request that was made before the failure.
	latest trace.RequestID
}

// minimize returns the smallest failure with the same cause that it can afford to find.
// Every one that it keeps on the way is a failure that it has seen.
func (b *bench) minimize(f finding) Failure {
	if len(b.config.Scenarios) > 0 {
		return b.publish(&f)
	}
	isAlone := b.try(&f, f.alone())
	if !f.isSlow() {
		if !isAlone {
			b.try(&f, f.cutShort())
		}
		b.shrinkLive(&f)
	}
	if f.Nondeterministic || f.isSlow() && !isAlone {
		b.shrinkRecording(&f)
	}
	return b.publish(&f)
}

// isSlow reports whether showing the failure once more would use up a limit of time or memory.
func (f *Failure) isSlow() bool {
	return f.Check == Check(confine.Hang) || f.Check == Check(confine.Memory)
}

func (b *bench) canAffordMore() bool { return b.spent < shrinkEvents && b.ctx.Err() == nil }

// try replaces the finding if the scenario has a failure of the same cause.
func (b *bench) try(f *finding, script *scenario.Scenario) bool {
	if script == nil || b.ctx.Err() != nil {
		return false
	}
	o, err := b.runOnce(&trial{name: f.FoundIn, seed: f.Seed, script: script})
	if err != nil || b.ctx.Err() != nil {
		return false
	}
	i := slices.IndexFunc(o.findings, func(other finding) bool { return other.cause() == f.cause() })
	if i >= 0 {
		o.findings[i].Nondeterministic = f.Nondeterministic
		*f = o.findings[i]
	}
	return i >= 0
}

// submission returns the index of the step that makes the failure's request, or else the latest one. It may be -1.
func (f *finding) submission() int {
	if f.Request == nil {
		return f.stepOf(f.latest)
	}
	return f.stepOf(trace.RequestID(f.Request.ID))
}

func (f *finding) stepOf(id trace.RequestID) int {
	return slices.IndexFunc(f.script.Steps, func(s scenario.Step) bool { return s.Verb.Submits() && trace.RequestID(s.Request) == id })
}

// alone is the failure's request by itself, which is all that most faults need.
func (f *finding) alone() *scenario.Scenario {
	i := f.submission()
	if i < 0 {
		return nil
	}
	step := f.script.Steps[i]
	step.Driver = 0
	return &scenario.Scenario{Device: f.script.Device, Mediator: f.script.Mediator, Drivers: oneDriver(), Steps: []scenario.Step{step}}
}

// cutShort leaves out the requests that came after the failure, if there are any.
func (f *finding) cutShort() *scenario.Scenario {
	i, script := f.stepOf(f.latest), *f.script
	next := slices.IndexFunc(script.Steps[i+1:], func(s scenario.Step) bool { return s.Verb.Submits() })
	if i < 0 || next < 0 {
		return nil
	}
	script.Steps = script.Steps[:i+1+next]
	return &script
}

// shrinkLive asks the driver itself, if that does the same again.
func (b *bench) shrinkLive(f *finding) {
	if !b.canAffordMore() || f.recording == nil {
		return
	}
	again, err := b.runOnce(&trial{script: f.script})
	if f.Nondeterministic = err == nil && b.ctx.Err() == nil && again.digest != f.digest; f.Nondeterministic || !b.canAffordMore() {
		return
	}
	// Once the budget is spent the driver is left alone, and no candidate fails.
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
		affordable = b.canAffordMore()
		return violations
	}
	short, _ := shrink.Scenario(f.recording, options, f.checkName()) // it is nil after an error
	if short != nil {
		short.Mediator = withBudgets(short.Mediator) // shrinking leaves a scenario's defaults, which are not a driver's
	}
	b.try(f, short)
	b.bisect(f, func(s *scenario.Step) *uint64 { return &s.Blocks })
	b.bisect(f, func(s *scenario.Step) *uint64 { return &s.LBA })
}

// checkName is that of the violation which the failure is to the simulator.
func (f *Failure) checkName() check.Name {
	if name := check.Name(f.Check); slices.Contains(check.Names(), name) {
		return name
	}
	return check.Name(f.cause())
}

// bisect lowers a number of the failure's request to where the fault begins, which shrinking by halves stops short of.
func (b *bench) bisect(f *finding, number func(*scenario.Step) *uint64) {
	// Nothing under low is worth trying. The first try is one less, since an edge is often the threshold itself.
	for low, first := uint64(0), true; b.canAffordMore() && f.submission() >= 0; first = false {
		script := *f.script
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

// shrinkRecording does without the driver, and keeps what only the driver could tell.
func (b *bench) shrinkRecording(f *finding) {
	if f.recording == nil || b.ctx.Err() != nil {
		return
	}
	player, was := newBench(b.ctx, nil, b.config), f.Failure
	short, _ := shrink.Scenario(f.recording, player.options(), f.checkName())
	if player.try(f, short) && f.isBreakdown() {
		f.Message = was.Message
	}
	f.Stderr = was.Stderr
}

// publishesRecording prefers the recording, with which anyone can see the failure. But a driver that
// does the same again needs none that is long, or that lacks steps and so may give another run.
func (f *finding) publishesRecording() bool {
	const maxMessages, roomForSpec = 2000, 2 << 20
	switch r := f.recording; {
	case r == nil:
		return false
	case f.Nondeterministic:
		return len(r.String()) < scenario.MaxFileBytes-roomForSpec
	default:
		return len(r.Steps) == len(f.script.Steps) && len(r.Messages) <= maxMessages
	}
}

func (b *bench) publish(f *finding) Failure {
	script := *f.script
	if f.publishesRecording() {
		script = *f.recording
	}
	script.File, script.Comment = "", fmt.Sprintf("Found by the gate in %s.\n%s: %s", inert(f.FoundIn), f.Check, inert(f.Message))
	if source := b.config.Spec.Source(); source != spec.NVMe().Source() {
		script.Spec = source
	}
	f.Scenario = &script
	return f.Failure
}
