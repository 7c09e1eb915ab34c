package buswatch

import (
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// Queue is a submission or completion queue, and how far one reader has followed it.
// The zero Queue is one that does not exist.
type Queue struct {
	Address device.IOVA
	// Next is the index of the first entry that the reader has not seen.
	Entries, Next uint32
	wrapped       bool
}

// CreatedBy returns the queue that a Create I/O Queue command describes, and whether its id is [IOQueue].
func CreatedBy(command *nvme.Command) (Queue, bool) {
	return Queue{Address: device.IOVA(command.PRP1()), Entries: command.Dword(10)>>16 + 1}, command.Dword(10)&0xffff == IOQueue
}

// setAddressHalf takes a write to one half of a 64-bit address register.
func (q *Queue) setAddressHalf(offsetBytes device.Register, value uint32) {
	shift := 8 * offsetBytes
	q.Address = q.Address&^(0xffffffff<<shift) | device.IOVA(value)<<shift
}

// Behind reports whether a doorbell's value is a valid index with unseen entries before it.
func (q *Queue) Behind(doorbell uint32) bool { return doorbell < q.Entries && q.Next != doorbell }

// Advance moves past the next entry.
func (q *Queue) Advance() {
	if q.Next++; q.Next >= q.Entries {
		q.Next, q.wrapped = 0, !q.wrapped
	}
}

// Phase returns the phase bit that the next entry has once the controller has posted it.
func (q *Queue) Phase() bool { return !q.wrapped }

// NextAddress returns where the next entry is, in a queue whose entries have the given size.
func (q *Queue) NextAddress(entryBytes device.IOVA) device.IOVA {
	return q.Address + device.IOVA(q.Next)*entryBytes
}

// Command returns the next entry of a submission queue, in place, or nil if it is not mapped.
func (q *Queue) Command(m Mappings) *nvme.Command {
	if entry := m.Bytes(q.NextAddress(nvme.CommandBytes), nvme.CommandBytes); entry != nil {
		return (*nvme.Command)(entry)
	}
	return nil
}

// TakeCompletion returns the next entry of a completion queue, in place, and moves
// past it. It returns nil if the controller has not posted that entry.
func (q *Queue) TakeCompletion(m Mappings) *nvme.Completion {
	const phaseDword = 12
	entry := m.Bytes(q.NextAddress(nvme.CompletionBytes), nvme.CompletionBytes)
	if q.Entries == 0 || entry == nil {
		return nil
	}
	// A real drive may be writing the entry now, so the phase must be read before the rest.
	if phase := atomic.LoadUint32((*uint32)(unsafe.Pointer(&entry[phaseDword])))>>16&1 != 0; phase != q.Phase() {
		return nil
	}
	q.Advance()
	return (*nvme.Completion)(entry)
}
