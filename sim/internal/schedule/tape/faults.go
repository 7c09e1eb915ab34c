package tape

import (
	"time"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/scenario"
)

// readMove gives every move two decisions, and leaves the others plain.
func readMove(d decision, argument uint64, options *schedule.Options) scenario.Step {
	if d == 0 || int(d) > 2*len(options.Moves) {
		return scenario.Step{}
	}
	return scenario.Step{Verb: scenario.Move, Name: among(d-1, options.Moves...).String(), Argument: argument}
}

func readMoves(r *[recordBytes]decision, id scenario.RequestID, options *schedule.Options) [2]scenario.Step {
	// Small arguments mean the most: 512 of them name each bit of a command.
	high := uint64(r[recArgumentHigh])
	high = among(r[recArgumentHigh]/2, 0, 0, 0, 0, 0, 0, high<<9, high<<(high/16*4)) | high%2<<8
	first := readMove(r[recMove], high^uint64(r[recArgumentLow]), options)
	if first.Verb != 0 {
		first.Request, first.Times = id, among(r[recMoveTimes], 0, 2, 0, 5, 0)
		// A move that the mediator permits would only make the run slow if it were made for ever.
		if move, _ := adversary.Lookup(first.Name); r[recMoveTimes]%32 == 31 && !move.Permitted() {
			first.Times, first.Always = 0, true
		}
	}
	var second scenario.Step
	if move := seldom(r[recSecondMove], options.Moves...); move != 0 {
		second = scenario.Step{Verb: scenario.Move, Request: id, Name: move.String(), Argument: uint64(r[recSecondArgument])}
	}
	return [...]scenario.Step{first, second}
}

// pattern spreads a decision over 64 bits.
func pattern(d decision) uint64 { return uint64(d) * 0x0101_0101_0101_0101 }

var commandFaults = fault.Of(fault.NextCommand)

// readFault gives every fault on a command one decision, the two commonest some more, and the run's lie the rest.
func readFault(r *[recordBytes]decision, id scenario.RequestID, options *schedule.Options) scenario.Step {
	d := r[recFault]
	f := seldom(d, commandFaults...)
	switch {
	case f != nil:
	case d%16 == 8:
		f = fault.Error
	case d%16 == 9:
		f = fault.Pattern
	case d != 0 && options.Lie != nil:
		return options.Lie.Step(id)
	default:
		return scenario.Step{}
	}
	step := f.Step(id)
	if step.Argument = pattern(r[recFaultPattern]); len(f.Statuses) > 0 {
		step.Status = among(r[recFaultStatus], f.Statuses...)
	}
	return step
}

// disruptions are the steps that a record can put anywhere in its request's life, without their arguments.
// Those that are not crashes come several times, to be as likely as a crash at some point.
var disruptions = func() (steps []scenario.Step) {
	addFaults := func(targets ...fault.Target) {
		for _, f := range fault.Of(targets...) {
			steps = append(steps, f.Step(0))
		}
	}
	for range 8 {
		steps = append(steps,
			scenario.Step{Verb: scenario.Wait}, scenario.Step{Verb: scenario.Observe, Again: true},
			scenario.Step{Verb: scenario.Replace}, scenario.Step{Verb: scenario.Move},
		)
		addFaults(fault.PastCommand, fault.Running)
	}
	for _, name := range fault.PointNames {
		steps = append(steps, scenario.Step{Verb: scenario.Crash, Name: name}, scenario.Step{Verb: scenario.PowerCut, Name: name})
	}
	steps = append(steps, scenario.Step{Verb: scenario.Restart})
	addFaults(fault.ClientCall, fault.Environment)
	addFaults(fault.Ownership)
	return steps
}()

func (p *plan) readDisruption(r *[recordBytes]decision, id scenario.RequestID, options *schedule.Options) scenario.Step {
	step := seldom(r[recDisruption], disruptions...)
	a, b, c := r[recDisruptionA], r[recDisruptionB], r[recDisruptionC]
	// The last driver comes first, since only a disruption can turn the fallback.
	someDriver := scenario.DriverID(len(p.setting.Drivers) - int(c)%len(p.setting.Drivers))
	switch step.Verb {
	case scenario.Wait:
		// Each limit is a whole number of half seconds. Land on it, or just to either side.
		step.Duration = among[time.Duration](a, 2, 10, 16, 1, 32, 40)*time.Second/2 + among[time.Duration](b, 0, 1, -1)*time.Microsecond
	case scenario.Observe:
		step.Request = id
	case scenario.Replace:
		step.Driver, step.Name = among[scenario.DriverID](c, 1, 2, someDriver), readDriver(a, options)
	case scenario.Move:
		step.Driver, step.Name, step.Argument = someDriver, among(a, options.Moves...).String(), uint64(b)
	case scenario.Fault:
		f := fault.Named(step.Name)
		if !options.Allows(f) {
			return scenario.Step{}
		}
		if f.Target == fault.PastCommand || f.Target == fault.Ownership {
			step.Request = id - min(among[scenario.RequestID](a, 0, 1, 0, 3), id-1)
		}
		if len(f.Statuses) > 0 {
			step.Status = among(b, f.Statuses...)
		}
		switch wide := uint64(a) | uint64(b)<<8; {
		case f == fault.StrayCompletion || f == fault.LogFull:
			step.Argument = wide
		case f.Arguments > 256:
			step.Argument = wide % f.Arguments
		default:
			step.Argument = uint64(a) % max(f.Arguments, 1)
		}
	case scenario.Crash, scenario.PowerCut:
		if step.Name != "" {
			step.Skip = among(c, 0, 1, 0, 3)
		}
		if step.Name == fault.MidRotation.String() {
			step.Skip = int(c) % 12
		}
		if step.Verb == scenario.PowerCut {
			step.Keep, step.Tear = pattern(a), pattern(b)
			step.LogBytes, step.ZeroFill = 5*int(c/8), c&4 != 0
			if step.LogChanges = uint64(a / 64); b >= 128 {
				step.LogBytes, step.LogHoles = 1<<20, uint64(b/8%16)
			}
		}
	}
	return step
}
