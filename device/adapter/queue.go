package adapter

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	adminQueue = 0
	ioQueue    = 1
	// adminEntries fills the one page that the smallest queue would take anyway.
	adminEntries = device.PageBytes / nvme.CommandBytes
)

// region is memory of the adapter's that the controller can reach.
type region struct {
	memory  []byte
	address nvme.IOVA
}

func (a *Adapter) newRegion(sizeBytes int, access device.Access) (region, error) {
	memory := device.NewPagesFor(a.bus, nvme.PagesTouched(0, sizeBytes))
	address, err := a.bus.Map(memory, access)
	if err != nil {
		return region{}, fmt.Errorf("adapter: map %d bytes: %w", len(memory), err)
	}
	a.mapped = append(a.mapped, address)
	return region{memory: memory[:sizeBytes], address: nvme.IOVA(address)}, nil
}

// queuePair is a submission ring and its completion ring, of the same size.
type queuePair struct {
	commands, completions      region
	tailDoorbell, headDoorbell device.Register
	entries                    int

	tail, head  int
	phase       bool // of the next new completion
	outstanding int
}

func (a *Adapter) newQueuePair(id uint16, entries int) (q queuePair, err error) {
	q.entries = entries
	q.tailDoorbell = device.Register(a.capabilities.SubmissionDoorbell(id))
	q.headDoorbell = device.Register(a.capabilities.CompletionDoorbell(id))
	if q.commands, err = a.newRegion(entries*nvme.CommandBytes, device.Read); err != nil {
		return q, err
	}
	q.completions, err = a.newRegion(entries*nvme.CompletionBytes, device.Write)
	return q, err
}

// empty readies the pair for a controller that does not know of it yet.
// Completions from before a reset are wiped, or they would pass for new.
func (q *queuePair) empty() {
	clear(q.completions.memory)
	q.tail, q.head, q.phase, q.outstanding = 0, 0, true, 0
}

func (q *queuePair) enqueue(command *nvme.Command) {
	if q.outstanding == q.entries-1 {
		panic("adapter: more commands outstanding than the queue holds")
	}
	q.outstanding++
	copy(q.commands.memory[q.tail*nvme.CommandBytes:], command[:])
	if q.tail++; q.tail == q.entries {
		q.tail = 0
	}
}

func (q *queuePair) ring(bus device.Bus) { bus.WriteRegister(q.tailDoorbell, uint32(q.tail)) }

func (q *queuePair) poll(bus device.Bus) (nvme.Completion, bool) {
	const lastDword = nvme.CompletionBytes - 4
	entry := q.completions.memory[q.head*nvme.CompletionBytes:][:nvme.CompletionBytes]

	// The rest of an entry means nothing until its phase is new. The atomic load
	// keeps compiler and processor from reading the rest first.
	var completion nvme.Completion
	binary.NativeEndian.PutUint32(completion[lastDword:], atomic.LoadUint32((*uint32)(unsafe.Pointer(&entry[lastDword]))))
	if completion.Phase() != q.phase {
		return nvme.Completion{}, false
	}
	copy(completion[:lastDword], entry)

	// A faulty controller can complete more than it was given.
	q.outstanding = max(q.outstanding-1, 0)
	if q.head++; q.head == q.entries {
		q.head, q.phase = 0, !q.phase
	}
	bus.WriteRegister(q.headDoorbell, uint32(q.head))
	return completion, true
}
