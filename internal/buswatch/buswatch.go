// Package buswatch works out, from the calls on a [device.Bus] alone, what memory is
// mapped for an NVMe controller and where the controller's queues are.
//
// It is for wrappers that inspect or change the traffic between a host and a
// controller: the simulator's tap, and the fence and the shim in front of a real drive.
// A wrapper forwards every call to a [Bus], which tracks the mappings and the admin
// queues. The wrapper tracks the I/O queues itself, with [CreatedBy] and [Queue],
// because each wrapper has its own rule for when they begin and end.
//
// Doorbell uses the admin queue pair and one I/O queue pair, so no others are tracked.
package buswatch

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// IOQueue is the id of the one I/O queue pair.
const IOQueue = 1

// Doorbells are the doorbell registers of the admin queue pair and of the I/O pair.
type Doorbells struct{ AdminTail, AdminHead, Tail, Head device.Register }

// Bus is a [device.Bus] that forwards every call unchanged, and tracks what it sets up.
type Bus struct {
	Doorbells Doorbells
	Mappings  Mappings
	// The admin queues go back to their first entry at each reset. The wrapper advances them.
	AdminCommands, AdminCompletions Queue

	below device.Bus
}

// Attach starts afresh on a bus that has nothing mapped. It reuses the memory of the list of mappings.
func (b *Bus) Attach(below device.Bus) {
	c := nvme.Capabilities(below.ReadRegister(nvme.RegCAP+4)) << 32
	clear(b.Mappings)
	*b = Bus{below: below, Mappings: b.Mappings[:0], Doorbells: Doorbells{
		AdminTail: device.Register(c.SubmissionDoorbell(0)), AdminHead: device.Register(c.CompletionDoorbell(0)),
		Tail: device.Register(c.SubmissionDoorbell(IOQueue)), Head: device.Register(c.CompletionDoorbell(IOQueue)),
	}}
}

func (b *Bus) Map(memory []byte, access device.Access) (device.IOVA, error) {
	address, err := b.below.Map(memory, access)
	if err == nil {
		b.Mappings = append(b.Mappings, Mapping{address, memory, access})
	}
	return address, err
}

func (b *Bus) Unmap(address device.IOVA) error {
	err := b.below.Unmap(address)
	for i := 0; err == nil && i < len(b.Mappings); i++ {
		if b.Mappings[i].Address == address {
			b.Mappings = slices.Delete(b.Mappings, i, i+1)
			break
		}
	}
	return err
}

func (b *Bus) ReadRegister(register device.Register) uint32 { return b.below.ReadRegister(register) }

func (b *Bus) WriteRegister(register device.Register, value uint32) {
	commands, completions := &b.AdminCommands, &b.AdminCompletions
	switch register {
	case nvme.RegCC:
		if value&nvme.CCEnable == 0 {
			commands.Next, completions.Next, completions.wrapped = 0, 0, false
		}
	case nvme.RegAQA:
		commands.Entries, completions.Entries = value&0xfff+1, value>>16&0xfff+1
	case nvme.RegASQ, nvme.RegASQ + 4:
		commands.setAddressHalf(register-nvme.RegASQ, value)
	case nvme.RegACQ, nvme.RegACQ + 4:
		completions.setAddressHalf(register-nvme.RegACQ, value)
	}
	b.below.WriteRegister(register, value)
}

// ReadCapabilities reads the CAP register.
func ReadCapabilities(bus device.Bus) nvme.Capabilities {
	return nvme.Capabilities(bus.ReadRegister(nvme.RegCAP)) | nvme.Capabilities(bus.ReadRegister(nvme.RegCAP+4))<<32
}

// ReadyTimeout returns how long the controller says that a start or a reset may take.
func ReadyTimeout(bus device.Bus) time.Duration {
	return ReadCapabilities(bus).LongestReadyTimeout(func() uint32 { return bus.ReadRegister(nvme.RegCRTO) })
}
