// Package tap sits on a Bus and records what crosses it. It takes nobody's word:
// it finds the queues by reading the admin commands that create them, and reads
// commands, lists and completions from the memory that the device sees.
package tap

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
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

// Watcher is told of the traffic as it happens. It may panic to end the caller there.
type Watcher interface {
	Before(Call)
	// After comes when the call has taken effect and is in the trace.
	After(Call)
	// Rang tells of each command that reaches the device.
	Rang(*trace.Doorbell)
	// Halted tells that a reset has ended all commands.
	Halted()
}

// Tap is a device.Bus.
type Tap struct {
	bus        device.Bus
	recorder   *tracebuf.Recorder
	watcher    Watcher
	blockBytes int

	mappings []mapping
	loan     loan
	shadows  shadows

	strideBytes            device.Register
	admin, submit, receive ring
	// resetting holds from a write of CC.EN=0 until RDY is seen to fall, and halted from then until CC.EN=1.
	resetting, halted bool
	side              []byte
}

// Attach starts the tap afresh on a bus that has nothing mapped.
func (t *Tap) Attach(bus device.Bus, blockBytes int, recorder *tracebuf.Recorder, watcher Watcher) {
	strideLog2 := bus.ReadRegister(nvme.RegCAP+4) & 0xf
	clear(t.mappings)
	*t = Tap{
		bus: bus, recorder: recorder, watcher: watcher, blockBytes: blockBytes,
		mappings: t.mappings[:0], side: t.side, shadows: shadows{pages: t.shadows.pages},
		strideBytes: 4 << strideLog2,
	}
}

func (t *Tap) ReadRegister(register device.Register) uint32 {
	t.watcher.Before(CallRead)
	value := t.bus.ReadRegister(register)
	if register == nvme.RegCSTS && t.resetting && value&nvme.CSTSReady == 0 {
		t.resetting, t.halted = false, true
		t.submit, t.receive = ring{}, ring{}
		t.watcher.Halted()
		t.recorder.Add(&trace.Halted{})
	}
	return value
}

func (t *Tap) WriteRegister(register device.Register, value uint32) {
	call := CallRegister
	switch register {
	case nvme.RegDoorbells + 2*t.strideBytes:
		call = CallDoorbell
	case nvme.RegDoorbells + 3*t.strideBytes:
		call = CallCompletion
	}
	t.watcher.Before(call)
	switch {
	case call == CallDoorbell && t.submit.accepts(value):
		t.recordCommands(value)
	case call == CallCompletion && t.receive.accepts(value):
		t.recordCompletions(value)
	default:
		t.recordRegister(register, value)
	}
	t.bus.WriteRegister(register, value)
	t.watcher.After(call)
}

func (t *Tap) recordRegister(register device.Register, value uint32) {
	t.recorder.Add(t.recorder.Registers.Keep(trace.RegisterWrite{Register: uint32(register), Value: value}))
	t.shadows.valid = false
	switch register {
	case nvme.RegCC:
		t.halted = t.halted && value&nvme.CCEnable == 0
		if t.resetting = value&nvme.CCEnable == 0 && !t.halted; t.resetting {
			t.recorder.Add(&trace.Reset{})
		}
		t.admin.next = 0
	case nvme.RegAQA:
		t.admin.entries = value&0xfff + 1
	case nvme.RegASQ:
		t.admin.address = t.admin.address&^0xffffffff | device.IOVA(value)
	case nvme.RegASQ + 4:
		t.admin.address = t.admin.address&0xffffffff | device.IOVA(value)<<32
	case nvme.RegDoorbells:
		t.followAdminCommands(value)
	}
}
