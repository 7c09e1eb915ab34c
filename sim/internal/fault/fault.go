// Package fault is the catalogue of what can go wrong around the mediator, and of the points
// at which it can crash.
//
// The catalogue permits a command that fails with any status after doing all, part or none of
// its work; one that is slow, never runs, runs at the last moment of a reset, or runs and is
// never answered; a completion that is doubled or answers nothing; a controller that dies, is
// removed, or will not reset or come up; a log that cannot be written or read, or is damaged
// anywhere; a host that stalls inside a call; and a mapping that cannot be made or undone.
// It leaves out faults of memory, and an IOMMU that translates
// wrongly. A device that lies is outside the guarantee, so lies are told only on request.
//
// To add a fault, add a [Fault] to the catalogue in catalogue.go. Scenarios can then name it,
// seeds and tapes draw it, and campaigns count it.
package fault

import (
	"slices"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/logformat"
	"github.com/doorbell/doorbell/sim/internal/specs"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Fault is one entry of the catalogue.
type Fault struct {
	// Name is what a scenario's fault step calls it.
	Name string
	// Class tells the checks what the fault excuses. A fault with no class only chooses among
	// the things that a good device may do: it excuses nothing, and is not in the trace.
	Class  trace.FaultClass
	Target Target

	// Alter says what becomes of a command, for a fault whose target is NextCommand.
	Alter func(*Effect, Armed)
	// Lie is what the model does, for a fault whose target is LyingCommand.
	Lie model.Lie
	// Spoil is the damage, for a fault that waits at the site LogAtRest. With none, a segment is lost.
	Spoil logformat.Spoiler
	// Specs are what the argument picks from, for a fault that waits at the site Compile.
	Specs specs.Defects
	// flaws are what the argument picks from, for a fault whose target is ClientCall.
	flaws []func(*badCall)
	// Inject carries out the fault step, for every other target. It either strikes at once or
	// arms the fault. An error says why the step cannot happen, and then nothing has changed.
	Inject func(Host, Armed) error

	// NeedsFolder says that it can strike only a log that is a folder.
	NeedsFolder bool

	// The rest guides seeds and tapes.

	// Odds are what a seed picks from for a fault of NextCommand. It then strikes one command in so many, or none for 0.
	Odds []int
	// Statuses are the completion statuses worth drawing, for a fault that reads one.
	Statuses []uint16
	// Arguments is how many arguments, counting from 0, are worth drawing. A fault of NextCommand draws any.
	Arguments uint64
	// Triggers are what may follow a fault of the Environment, so that the call that it fails is made.
	Triggers [3]Trigger

	index int
}

// Target is what a fault strikes. It decides whether the step names a request, and how seeds and tapes draw it.
type Target uint8

const (
	// NextCommand is the next command of a request.
	NextCommand Target = iota
	// LyingCommand is the next command of a request that the lie applies to.
	LyingCommand
	// ClientCall is the call that submits a request.
	ClientCall
	// PastCommand is the last command of a request that the device has completed.
	PastCommand
	// Ownership is a driver's hold on a pending request.
	Ownership
	// Running is the controller or the log, in normal operation. The step names no request.
	Running
	// Environment is the bus, a controller that is coming up, the source of tokens, or the
	// program that embeds the mediator. The step names no request. Real drives are spared these.
	Environment
)

// Trigger is a step that makes the mediator do what an armed fault is waiting for.
type Trigger uint8

const (
	// NoTrigger leaves it to the run's ordinary traffic.
	NoTrigger Trigger = iota
	// Restart crashes the mediator, so that a new one starts.
	Restart
	// Reset fails the controller, so that the running mediator resets it.
	Reset
)

// Armed is a fault with what its step said.
type Armed struct {
	*Fault
	Request  trace.RequestID
	Status   nvme.Status
	Argument uint64
}

// Effect is what the faults on a command do to it together.
type Effect struct {
	model.Execution
	// Hangs keeps it from running, and Lingers has it run only when the controller is reset.
	Hangs, Lingers bool
	// Unanswered has no completion posted, and Doubled has it posted twice.
	Unanswered, Doubled bool
}

// Site is a call of the mediator's that a fault can wait for.
type Site uint8

const (
	LogWrite Site = iota
	LogSync
	LogRead
	// LogCall is any call on the log's storage but a read.
	LogCall
	// LogAtRest is the moment before a mediator starts.
	LogAtRest
	// LogAppend is any append, whether or not the log has storage.
	LogAppend
	// PollClock is a reading of the clock in Poll, before any reset.
	PollClock
	Mapping
	RandomRead
	Open
	// Compile is where a mediator that starts is given its specification.
	Compile
	Sites
)

// OnStorage reports whether the site needs a log that is not in memory.
func (s Site) OnStorage() bool { return s <= LogAtRest }

// Host is what faults can do to a run. The engine implements it. A method that is given the
// fault counts it, and puts it in the trace, when it takes effect. Call one such method for a step.
type Host interface {
	// Strike does only that.
	Strike(Armed)
	// ArmCall has the request's call to Submit replaced by [Armed.BadRequest].
	ArmCall(Armed) error
	// ArmSite has the next call at the site fail.
	ArmSite(Armed, Site) error
	// ArmBus has the bus fail at its next chance.
	ArmBus(Armed, faultybus.Failure)
	// LastCompleted returns the request's last command that the device has completed since its last reset.
	LastCompleted(trace.RequestID) (nvme.CommandID, bool)
	// PostCompletion posts a completion that answers no command, and has the mediator find it.
	PostCompletion(Armed, nvme.CommandID) error
	// FailController has the controller show a fatal status and do nothing, until it is reset. It strikes as the fault [Fatal].
	FailController()
	// JamReset keeps the controller from finishing any reset, until an operator repairs it, or lets it again.
	JamReset(jammed bool)
	// CloseMediator calls the mediator's Close.
	CloseMediator(Armed) error
	// CallTogether has a second caller try the mediator while a first is inside.
	CallTogether(Armed) error
	// FloodHost has a throwaway driver spend its message budget in one step of a Host.
	FloodHost(Armed) error
	// Forfeit takes the request from its owner.
	Forfeit(Armed) error
	// CollectLate has the client leave some results waiting, until a step delivers a message or lets time pass.
	CollectLate(Armed) error
}

// Max bounds the size of the catalogue, for tables that are indexed by [Fault.Index].
const Max = 128

// Index is the fault's place in the catalogue.
func (f *Fault) Index() int { return f.index }

func (f *Fault) String() string { return f.Name }

// NamesRequest reports whether the fault's step must name a request. Otherwise it must name none.
func (f *Fault) NamesRequest() bool { return f.Target < Running }

// Step returns a step that injects the fault.
func (f *Fault) Step(request scenario.RequestID) scenario.Step {
	return scenario.Step{Verb: scenario.Fault, Request: request, Name: f.Name}
}

// All lists the faults, in the catalogue's order. The caller must not change the slice.
func All() []*Fault { return catalogue }

// Named returns the fault with this name, or nil.
func Named(name string) *Fault { return byName[name] }

// Of lists the faults that have one of the targets, in the catalogue's order.
func Of(targets ...Target) []*Fault {
	return slices.DeleteFunc(slices.Clone(catalogue), func(f *Fault) bool { return !slices.Contains(targets, f.Target) })
}

// flaw says what is wrong with an entry of the catalogue, if anything is.
func (f *Fault) flaw() string {
	onCommand, lies := f.Target == NextCommand, f.Target == LyingCommand
	switch {
	case (f.Alter != nil) != onCommand || (len(f.Odds) > 0) != onCommand:
		return "Alter and Odds go with the target NextCommand, and only with it"
	case (f.Lie != 0) != lies || (f.Class == trace.DeviceLie) != lies:
		return "Lie and the class DeviceLie go with the target LyingCommand, and only with it"
	case (f.Inject != nil) == (onCommand || lies):
		return "Inject goes with every target but NextCommand and LyingCommand"
	case onCommand && f.Class == 0:
		var effect Effect
		if f.Alter(&effect, Armed{Fault: f}); effect != (Effect{Execution: model.Execution{Pattern: effect.Pattern}}) {
			return "a good device does not do that to a command, so it needs a Class"
		}
	}
	return ""
}

var byName = func() map[string]*Fault {
	faults := map[string]*Fault{}
	for i, f := range catalogue {
		if f.index = i; faults[f.Name] != nil || i >= Max {
			panic("fault: the catalogue is too long, or has two faults named " + f.Name)
		}
		if flaw := f.flaw(); flaw != "" {
			panic("fault: " + f.Name + ": " + flaw)
		}
		faults[f.Name] = f
	}
	return faults
}()
