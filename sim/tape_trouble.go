package sim

import (
	"time"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/sim/scenario"
)

// tapeMove gives every move two decisions, and leaves the others plain.
func tapeMove(d decision, argument uint64) scenario.Step {
	if d == 0 || int(d) > 2*len(allMoves) {
		return scenario.Step{}
	}
	return scenario.Step{Verb: scenario.Move, Name: among(d-1, allMoves...).String(), Argument: argument}
}

func tapeMoves(r *[recordBytes]decision, id scenario.RequestID) [2]scenario.Step {
	// Small arguments mean the most: 512 of them name each bit of a command.
	high := uint64(r[recArgumentHigh])
	high = among(r[recArgumentHigh]/2, 0, 0, 0, 0, 0, 0, high<<9, high<<(high/16*4)) | high%2<<8
	first := tapeMove(r[recMove], high^uint64(r[recArgumentLow]))
	if first.Verb != 0 {
		first.Request, first.Times = id, among(r[recMoveTimes], 0, 2, 0, 5, 0)
		// The worst permitted choice, made for ever, is only slow.
		if move, _ := adversary.Lookup(first.Name); r[recMoveTimes]%32 == 31 && !move.Permitted() {
			first.Times, first.Always = 0, true
		}
	}
	var second scenario.Step
	if move := seldom(r[recSecondMove], allMoves...); move != 0 {
		second = scenario.Step{Verb: scenario.Move, Request: id, Name: move.String(), Argument: uint64(r[recSecondArgument])}
	}
	return [...]scenario.Step{first, second}
}

// tapePattern spreads a decision over 64 bits.
func tapePattern(d decision) uint64 { return uint64(d) * 0x0101_0101_0101_0101 }

func tapeFault(r *[recordBytes]decision, id scenario.RequestID, options *Options) scenario.Step {
	step := scenario.Step{Verb: scenario.Fault, Request: id, Argument: tapePattern(r[recFaultPattern])}
	f := fault(r[recFault] - 1)
	switch d := r[recFault]; {
	case d == 0:
		return scenario.Step{}
	case f <= faultDoubleCompletion:
	case d%16 == 8:
		f = faultError
	case d%16 == 9:
		f = faultPattern
	case options.Lie != "":
		return scenario.Step{Verb: scenario.Fault, Request: id, Name: options.Lie}
	default:
		return scenario.Step{}
	}
	if step.Name = f.String(); f == faultError {
		step.Status = among(r[recFaultStatus], errorStatuses...)
	} else if f == faultUnlistedStatus {
		step.Status = among(r[recFaultStatus], unlistedStatuses...)
	}
	return step
}

// tapeUpsets are the steps that a record can put anywhere in its request's life, without their arguments.
// Those that are not crashes come several times, to be as likely as a crash at some point.
var tapeUpsets = func() (steps []scenario.Step) {
	for range 8 {
		steps = append(steps,
			scenario.Step{Verb: scenario.Wait}, scenario.Step{Verb: scenario.Observe, Again: true},
			scenario.Step{Verb: scenario.Replace}, scenario.Step{Verb: scenario.Move},
		)
		for f := faultRepeatCompletion; f <= faultLogSyncFails; f++ {
			steps = append(steps, scenario.Step{Verb: scenario.Fault, Name: f.String()})
		}
	}
	for _, name := range pointNames {
		steps = append(steps, scenario.Step{Verb: scenario.Crash, Name: name}, scenario.Step{Verb: scenario.PowerCut, Name: name})
	}
	steps = append(steps, scenario.Step{Verb: scenario.Restart}, scenario.Step{Verb: scenario.Fault, Name: faultBadRequest.String()})
	for f := faultMapFails; f < faultCount; f++ {
		steps = append(steps, scenario.Step{Verb: scenario.Fault, Name: f.String()})
	}
	return steps
}()

func (p *tapePlan) readUpset(r *[recordBytes]decision, id scenario.RequestID, options *Options) scenario.Step {
	step := seldom(r[recUpset], tapeUpsets...)
	a, b, c := r[recUpsetA], r[recUpsetB], r[recUpsetC]
	// The last driver comes first, since only an upset can turn the fallback.
	someDriver := scenario.DriverID(len(p.setting.Drivers) - int(c)%len(p.setting.Drivers))
	switch step.Verb {
	case scenario.Wait:
		// Each limit is a whole number of half seconds. Land on it, or just to either side.
		step.Duration = among[time.Duration](a, 2, 10, 16, 1, 32, 40)*time.Second/2 + among[time.Duration](b, 0, 1, -1)*time.Microsecond
	case scenario.Observe:
		step.Request = id
	case scenario.Replace:
		step.Driver, step.Name = among[scenario.DriverID](c, 1, 2, someDriver), tapeDriver(a, options)
	case scenario.Move:
		step.Driver, step.Name, step.Argument = someDriver, among(a, allMoves...).String(), uint64(b)
	case scenario.Fault:
		switch f, _ := faultNamed(step.Name); f {
		case faultRepeatCompletion:
			step.Request = id - min(among[scenario.RequestID](a, 0, 1, 0, 3), id-1)
		case faultStrayCompletion, faultLogFull:
			step.Argument = uint64(a) | uint64(b)<<8
		default:
			step.Argument = uint64(a) % f.patterns()
		}
	case scenario.Crash, scenario.PowerCut:
		if step.Name != "" {
			step.Skip = among(c, 0, 1, 0, 3)
		}
		if step.Verb == scenario.PowerCut {
			step.Keep, step.Tear = tapePattern(a), tapePattern(b)
			step.LogBytes, step.ZeroFill = 5*int(c/8), c&4 != 0
		}
	}
	return step
}
