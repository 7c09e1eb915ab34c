package sim

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// trouble is which faults a run has. A fault's odds are one in so many; zero is off.
type trouble struct {
	// commandOdds are for each command.
	commandOdds              [faultRepeatCompletion]int
	slowOdds, badRequestOdds int
	// upsets are what may strike the whole system.
	upsets []upset
	// left bounds those that cost a reset or a restart, so that faults stop and work gets done.
	left int
	// changed has the blocks of each write so far, in a run with a lie.
	changed []span
}

// upset is a step that strikes more than one command: a fault, a crash or a replacement.
type upset struct {
	verb  scenario.Verb
	fault fault
}

const maxUpsets = 4

var (
	// Errors that a good command can meet, and some that it cannot.
	errorStatuses    = []uint16{0x006, 0x004, 0x007, 0x020, 0x082, 0x280, 0x281, 0x286}
	unlistedStatuses = []uint16{0x7c0, 0x002, 0x080, 0x100, 0x200, 0x300, 0x400}
)

func drawTrouble(source *choice.Source, mix *generate.Mix, options *Options) trouble {
	t := trouble{left: source.Between(1, maxUpsets)}
	t.commandOdds[faultPattern] = choice.Pick(source, 0, 2, 8)
	enable := func(on bool, u upset) {
		if on && (u.verb != scenario.PowerCut || options.Drive == nil) {
			t.upsets = append(t.upsets, u)
		}
	}
	if mix.Faults {
		t.commandOdds[faultError] = choice.Pick(source, 0, 3, 12)
		for _, f := range [...]fault{faultUnlistedStatus, faultHang, faultRunLate, faultLoseCompletion, faultDoubleCompletion} {
			t.commandOdds[f] = choice.Pick(source, 0, 0, 0, 0, 24)
		}
		t.slowOdds = choice.Pick(source, 0, 0, 24)
		for f := faultRepeatCompletion; f <= faultLogSyncFails; f++ {
			enable(source.OneIn(5), upset{scenario.Fault, f})
		}
		// Most mishaps end in a restart, so a run has few kinds of them.
		for range choice.Pick(source, 0, 0, 1, 2) {
			f := fault(source.Between(int(faultMapFails), int(faultCount)-1))
			enable(options.Drive == nil, upset{scenario.Fault, f})
		}
		t.badRequestOdds = choice.Pick(source, 0, 0, 0, 8)
		enable(source.OneIn(3), upset{verb: scenario.Replace})
	}
	if mix.Crashes {
		kinds := source.Between(1, 3)
		enable(kinds&1 != 0, upset{verb: scenario.Crash})
		enable(kinds&2 != 0, upset{verb: scenario.PowerCut})
	}
	if f, lies := faultNamed(options.Lie); lies {
		t.commandOdds[f] = choice.Pick(source, 1, 4)
		// Only a power cut shows that something is not durable.
		enable(true, upset{verb: scenario.PowerCut})
	}
	return t
}

// armFaults decides what befalls a command that is about to execute.
func (s *swarm) armFaults(c *command) {
	t := &s.trouble
	if t.commandOdds == [len(t.commandOdds)]int{} {
		return
	}
	if opcode := c.raw.Opcode(); s.world.options.Lie != "" && (opcode == nvme.OpWrite || opcode == nvme.OpWriteZeroes) {
		t.changed = append(t.changed, spanOf(c.raw))
	}
	for i, odds := range &t.commandOdds {
		if odds == 0 {
			continue
		}
		f := fault(i)
		lie, costly := faults[f].lie, f == faultUnlistedStatus || faults[f].class == trace.ControllerFault
		if lie != 0 && (!lie.Applies(c.raw) || s.isMoot(f, c.raw)) || costly && t.left == 0 || !s.source.OneIn(odds) {
			continue
		}
		step := scenario.Step{Verb: scenario.Fault, Request: scenario.RequestID(c.request.id), Name: f.String()}
		if costly {
			t.left--
		}
		if lie == 0 {
			step.Argument = s.drawPattern()
		}
		if f == faultError {
			step.Status = choice.Pick(s.source, errorStatuses...)
		} else if f == faultUnlistedStatus {
			step.Status = choice.Pick(s.source, unlistedStatuses...)
		}
		s.do(step)
	}
}

// isMoot reports that the device would behave as it should even if it told the lie. That would count as told, and show nothing.
func (s *swarm) isMoot(lie fault, command *nvme.Command) bool {
	switch lie {
	case faultIgnoreFlush:
		return s.world.geometry.NoCache || len(s.trouble.changed) == 0
	case faultIgnoreFUA:
		return s.world.geometry.NoCache
	case faultOldData:
		read := spanOf(command)
		return !slices.ContainsFunc(s.trouble.changed, func(c span) bool { return c.start < read.end && read.start < c.end })
	}
	return false
}

func spanOf(command *nvme.Command) span {
	return span{trace.LBA(command.LBA()), trace.LBA(command.LBA()) + trace.LBA(command.Blocks())}
}

func (s *swarm) drawPattern() uint64 {
	return choice.Pick(s.source, 0, 1, ^uint64(0), s.source.Below(256), s.source.Uint64())
}

// completionDelay is now and then long enough to reach past the timeout.
func (s *swarm) completionDelay() time.Duration {
	if t := &s.trouble; t.left > 0 && s.source.OneIn(t.slowOdds) {
		t.left--
		s.world.disturbed = true
		s.world.coverage.reach(pathSlowCompletion)
		return s.world.settings.CommandTimeout * 3 / 2
	}
	return s.mix.DeviceDelay / 2
}

// planUpset spreads the upsets over the run's requests.
func (s *swarm) planUpset() {
	if len(s.trouble.upsets) > 0 && s.source.OneIn(1+s.mix.Requests/3) {
		s.after(s.mix.DeviceDelay+s.mix.MessageDelay, dueUpset, nil)
	}
}

func (s *swarm) upset() {
	w, source := s.world, s.source
	if s.trouble.left == 0 {
		return
	}
	s.trouble.left--
	u := choice.Pick(source, s.trouble.upsets...)
	step := scenario.Step{Verb: u.verb}
	switch u.verb {
	case scenario.Replace:
		if w.mediator == nil {
			return
		}
		step.Driver = scenario.DriverID(choice.Pick(source, w.guests...).heir().id)
		step.Successor, step.Name = scenario.DriverID(len(w.guests)+1), s.drawDriver(&w.options)
	case scenario.Fault:
		s.drawFault(&step, u.fault)
	default:
		s.drawCrash(&step)
	}
	s.do(step)
	if u.fault.isMishap() {
		s.provoke(u.fault, source.Below(3))
	}
}

// armBadRequest decides whether the client's next call is an invalid one.
func (s *swarm) armBadRequest(id scenario.RequestID) {
	if s.source.OneIn(s.trouble.badRequestOdds) {
		s.do(scenario.Step{Verb: scenario.Fault, Request: id, Name: faultBadRequest.String(), Argument: s.source.Below(faultBadRequest.patterns())})
	}
}

func (s *swarm) drawFault(step *scenario.Step, f fault) {
	step.Name = f.String()
	switch f {
	case faultRepeatCompletion:
		// A recent one, whose slot may well hold a newer command by now.
		step.Request = scenario.RequestID(max(1, s.submitted-s.source.Between(0, 2*s.mix.Window)))
	case faultStrayCompletion:
		step.Argument = s.source.Below(1 << 16)
		if commands := s.world.commands; len(commands) > 0 && s.source.OneIn(2) {
			step.Argument = uint64(choice.Pick(s.source, commands...).raw.ID() ^ nvme.CommandID(1)<<s.source.Below(16))
		}
	case faultLogFull:
		step.Argument = s.source.Below(160)
	case faultJamReset:
		// A jam shows only at a reset, so give it one to show at.
		s.trouble.commandOdds[faultRunLate], s.trouble.left = 4, s.trouble.left+1
	default:
		step.Argument = s.source.Below(f.patterns())
	}
}

func (s *swarm) drawCrash(step *scenario.Step) {
	source := s.source
	if !source.OneIn(4) {
		at := point(source.Between(int(pointAny)+1, int(pointCount)-1))
		step.Name, step.Skip = pointNames[at], choice.Pick(source, 0, 0, 1, 5)
		if at >= pointBeforeRegister {
			// These points lie in a recovery, which takes an earlier crash.
			s.do(scenario.Step{Verb: scenario.Crash})
			if at >= pointBeforeStart {
				step.Skip = 0
			}
		}
	}
	if step.Verb == scenario.PowerCut {
		step.Keep, step.Tear = s.drawPattern(), s.drawPattern()
		step.LogBytes, step.ZeroFill = int(source.Below(choice.Pick[uint64](source, 1, 128, 4096))), source.OneIn(3)
	}
}
