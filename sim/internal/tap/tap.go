// Package tap wraps the simulator's Bus, and records in the trace what reaches the device.
//
// It trusts nothing that the mediator says. It finds the queues by reading the admin
// commands that create them, and it reads commands, PRP lists and completions from the
// memory that the device sees. So the checks can hold the mediator to what it really did.
//
// It also proves that a refused proposal changed nothing that the device reads: call
// [Tap.Watch] before a driver's message goes to the mediator, and [Tap.Compare] if it was refused.
//
// Every simulated request passes through here. The tap allocates nothing for a request,
// its memory does not grow with the length of a run, and it never changes an event
// after adding it to the recorder.
package tap

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/sim/internal/tracebuf"
	"github.com/doorbell/doorbell/sim/trace"
)

// Call is a kind of call on the Bus.
type Call uint8

const (
	// CallRead reads a register.
	CallRead Call = iota
	// CallRegister writes any register but an I/O doorbell.
	CallRegister
	// CallDoorbell submits I/O commands.
	CallDoorbell
	// CallCompletion acknowledges I/O completions.
	CallCompletion
	CallMap
	CallUnmap
)

// Watcher is told of each call as it happens. It may panic, to simulate a crash of the caller at that point.
type Watcher interface {
	Before(Call)
	// After is called when the call has taken effect and is in the trace.
	After(Call)
	// Rang is called for each command that reaches the device.
	Rang(*trace.Doorbell)
	// Posted is asked, for each completion that the host takes, whether the device has posted that many.
	Posted() bool
	// Halted is called when a reset has ended all commands.
	Halted()
}

// Tap is a [device.Bus]. It is ready for use after [Tap.Attach].
type Tap struct {
	bus        buswatch.Bus
	recorder   *tracebuf.Recorder
	watcher    Watcher
	blockBytes int

	// orphans are the addresses of the mappings that crashed mediators left.
	orphans []device.IOVA
	loan    loan
	shadows shadows

	commands, completions buswatch.Queue
	// resetting holds from a write of CC.EN=0 until RDY is seen to fall, and halted from then until CC.EN=1.
	resetting, halted bool
	// listBuffer is reused for each PRP list that is read.
	listBuffer []byte
}

// Attach starts the tap afresh on a bus that has nothing mapped.
func (t *Tap) Attach(bus device.Bus, blockBytes int, recorder *tracebuf.Recorder, watcher Watcher) {
	t.bus.Attach(bus)
	clear(t.shadows.watched)
	*t = Tap{
		bus: t.bus, recorder: recorder, watcher: watcher, blockBytes: blockBytes,
		listBuffer: t.listBuffer, shadows: shadows{watched: t.shadows.watched[:0], pages: t.shadows.pages},
	}
}

func (t *Tap) ReadRegister(register device.Register) uint32 {
	t.watcher.Before(CallRead)
	value := t.bus.ReadRegister(register)
	if register == nvme.RegCSTS && t.resetting && value&nvme.CSTSReady == 0 {
		t.resetting, t.halted = false, true
		t.commands, t.completions = buswatch.Queue{}, buswatch.Queue{}
		t.watcher.Halted()
		t.recorder.Add(&trace.Halted{})
	}
	t.watcher.After(CallRead)
	return value
}

func (t *Tap) WriteRegister(register device.Register, value uint32) {
	call := CallRegister
	switch register {
	case t.bus.Doorbells.Tail:
		call = CallDoorbell
	case t.bus.Doorbells.Head:
		call = CallCompletion
	}
	t.watcher.Before(call)
	switch {
	case call == CallDoorbell && value < t.commands.Entries:
		t.recordCommands(value)
	case call == CallCompletion && value < t.completions.Entries:
		t.recordCompletions(value)
	default:
		t.recordRegister(register, value)
	}
	t.bus.WriteRegister(register, value)
	t.watcher.After(call)
}

func (t *Tap) recordRegister(register device.Register, value uint32) {
	if register == nvme.RegCC && value&nvme.CCEnable == 0 {
		t.recordUnread()
	}
	t.recorder.Add(t.recorder.Registers.Keep(trace.RegisterWrite{Register: uint32(register), Value: value}))
	t.shadows.valid = false
	switch register {
	case nvme.RegCC:
		t.halted = t.halted && value&nvme.CCEnable == 0
		if t.resetting = value&nvme.CCEnable == 0 && !t.halted; t.resetting {
			t.recorder.Add(&trace.Reset{})
		}
	case t.bus.Doorbells.AdminTail:
		t.followAdminCommands(value)
	}
}
