// Package snoop follows, from the calls on a Bus alone, what is mapped and where
// a controller's queues lie.
package snoop

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// The one I/O queue pair has this id.
const ioQueue = 1

// Doorbells are the registers of the admin queues and of the I/O pair.
type Doorbells struct{ AdminTail, AdminHead, Tail, Head device.Register }

// FindDoorbells reads the controller's stride.
func FindDoorbells(bus device.Bus) Doorbells {
	c := nvme.Capabilities(bus.ReadRegister(nvme.RegCAP+4)) << 32
	return Doorbells{
		AdminTail: device.Register(c.SubmissionDoorbell(0)), AdminHead: device.Register(c.CompletionDoorbell(0)),
		Tail: device.Register(c.SubmissionDoorbell(ioQueue)), Head: device.Register(c.CompletionDoorbell(ioQueue)),
	}
}

// ReadCapabilities reads CAP.
func ReadCapabilities(bus device.Bus) nvme.Capabilities {
	return nvme.Capabilities(bus.ReadRegister(nvme.RegCAP)) | nvme.Capabilities(bus.ReadRegister(nvme.RegCAP+4))<<32
}

// ReadyTimeout returns how long the controller says that a start or a reset may take.
func ReadyTimeout(bus device.Bus) time.Duration {
	return ReadCapabilities(bus).LongestReadyTimeout(func() uint32 { return bus.ReadRegister(nvme.RegCRTO) })
}

// Mapping is memory that is lent to the device.
type Mapping struct {
	Address device.IOVA
	Memory  []byte
	Access  device.Access
}

// Memory is all that is mapped.
type Memory struct{ Mappings []Mapping }

// Add notes a mapping.
func (m *Memory) Add(mapping Mapping) { m.Mappings = append(m.Mappings, mapping) }

// Remove forgets the mapping that starts at an address.
func (m *Memory) Remove(address device.IOVA) {
	m.Mappings = slices.DeleteFunc(m.Mappings, func(mapping Mapping) bool { return mapping.Address == address })
}

// Map maps memory on the bus below, and notes it.
func (m *Memory) Map(below device.Bus, memory []byte, access device.Access) (device.IOVA, error) {
	address, err := below.Map(memory, access)
	if err == nil {
		m.Add(Mapping{Address: address, Memory: memory, Access: access})
	}
	return address, err
}

// Unmap undoes Map.
func (m *Memory) Unmap(below device.Bus, address device.IOVA) error {
	err := below.Unmap(address)
	if err == nil {
		m.Remove(address)
	}
	return err
}

// Find returns the mapping that holds an address, or nil.
func (m *Memory) Find(address device.IOVA) *Mapping {
	for i := range m.Mappings {
		if mapping := &m.Mappings[i]; address >= mapping.Address && address-mapping.Address < device.IOVA(len(mapping.Memory)) {
			return mapping
		}
	}
	return nil
}

// Bytes returns memory that lies within one mapping, or nil.
func (m *Memory) Bytes(address device.IOVA, lengthBytes int) []byte {
	mapping := m.Find(address)
	if mapping == nil || int(address-mapping.Address)+lengthBytes > len(mapping.Memory) {
		return nil
	}
	return mapping.Memory[address-mapping.Address:][:lengthBytes]
}

// Ring is a queue, and the next entry that its follower has yet to see.
type Ring struct {
	Address       device.IOVA
	Entries, Next uint32
}

// CreatedBy returns the ring that an admin command creates, and whether it is one of the I/O pair.
func CreatedBy(command *nvme.Command) (Ring, bool) {
	return Ring{Address: device.IOVA(command.PRP1()), Entries: command.Dword(10)>>16 + 1}, command.Dword(10)&0xffff == ioQueue
}

// Advance passes the next entry, and reports whether the ring wrapped.
func (r *Ring) Advance() bool {
	r.Next = (r.Next + 1) % r.Entries
	return r.Next == 0
}

// Command returns the next entry of a submission queue, in place, or nil if it is not mapped.
func (r *Ring) Command(m *Memory) *nvme.Command {
	entry := m.Bytes(r.Address+device.IOVA(r.Next)*nvme.CommandBytes, nvme.CommandBytes)
	if entry == nil {
		return nil
	}
	return (*nvme.Command)(entry)
}

// CompletionRing is a completion queue, and the phase that its follower expects.
type CompletionRing struct {
	Ring
	// Wrapped flips at each wrap: a new entry's phase is its opposite.
	Wrapped bool
}

// Entry returns the next entry, in place, or nil if it is not mapped.
func (r *CompletionRing) Entry(m *Memory) *nvme.Completion {
	entry := m.Bytes(r.Address+device.IOVA(r.Next)*nvme.CompletionBytes, nvme.CompletionBytes)
	if entry == nil {
		return nil
	}
	return (*nvme.Completion)(entry)
}

// Take passes the next entry and returns it in place, or returns nil if the controller has not posted it.
func (r *CompletionRing) Take(m *Memory) *nvme.Completion {
	const phaseDword = 12
	entry := r.Entry(m)
	if r.Entries == 0 || entry == nil {
		return nil
	}
	// The phase must be read before the rest of an entry.
	if phase := atomic.LoadUint32((*uint32)(unsafe.Pointer(&entry[phaseDword])))>>16&1 != 0; phase == r.Wrapped {
		return nil
	}
	r.Advance()
	return entry
}

// Advance passes the next entry.
func (r *CompletionRing) Advance() { r.Wrapped = r.Wrapped != r.Ring.Advance() }

// Admin is the admin queues, as the registers describe them.
type Admin struct {
	Commands    Ring
	Completions CompletionRing
}

// Follow takes note of a register write.
func (a *Admin) Follow(register device.Register, value uint32) {
	setHalf := func(address *device.IOVA, shift device.Register) {
		*address = *address&^(0xffffffff<<shift) | device.IOVA(value)<<shift
	}
	switch register {
	case nvme.RegCC:
		if value&nvme.CCEnable == 0 {
			a.Commands.Next, a.Completions.Next, a.Completions.Wrapped = 0, 0, false
		}
	case nvme.RegAQA:
		a.Commands.Entries, a.Completions.Entries = value&0xfff+1, value>>16&0xfff+1
	case nvme.RegASQ, nvme.RegASQ + 4:
		setHalf(&a.Commands.Address, 8*(register-nvme.RegASQ))
	case nvme.RegACQ, nvme.RegACQ + 4:
		setHalf(&a.Completions.Address, 8*(register-nvme.RegACQ))
	}
}
