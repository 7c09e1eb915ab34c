package tap

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/sim/trace"
)

type mapping struct {
	address device.IOVA
	memory  []byte
	// watched memory is what only the mediator may change: submission queues and lists.
	watched bool
	// orphaned is set when the mediator that made it has died.
	orphaned bool
	// shadowStart is the first of the shadows of a watched mapping's pages.
	shadowStart int
}

func (m *mapping) holds(address device.IOVA) bool {
	return address >= m.address && address-m.address < device.IOVA(len(m.memory))
}

// loan is the buffer that the client is handing to the mediator.
type loan struct {
	request trace.RequestID
	pages   []byte
}

// Lend says whose memory the mappings that follow may be. It is recognized by
// its place in the host's memory, not by anything the mediator says.
func (t *Tap) Lend(request trace.RequestID, pages []byte) { t.loan = loan{request, pages} }

func (l *loan) find(memory []byte) (owner trace.RequestID, firstPage int) {
	for start := 0; start < len(l.pages) && len(memory) > 0; start += device.PageBytes {
		if &l.pages[start] == &memory[0] {
			return l.request, start / device.PageBytes
		}
	}
	return 0, 0
}

func (t *Tap) Map(memory []byte, access device.Access) (device.IOVA, error) {
	t.watcher.Before(CallMap)
	address, err := t.bus.Map(memory, access)
	if err != nil {
		return 0, err
	}
	owner, firstPage := t.loan.find(memory)
	watched := owner == 0 && access == device.Read
	t.mappings = append(t.mappings, mapping{address: address, memory: memory, watched: watched})
	t.shadows.valid = t.shadows.valid && !watched
	t.recorder.Add(t.recorder.Maps.Keep(trace.Map{
		Address: trace.IOVA(address), Pages: len(memory) / device.PageBytes,
		DeviceReads: access&device.Read != 0, DeviceWrites: access&device.Write != 0,
		Request: owner, FirstPage: firstPage,
	}))
	t.watcher.After(CallMap)
	return address, nil
}

func (t *Tap) Unmap(address device.IOVA) error {
	t.watcher.Before(CallUnmap)
	if err := t.unmap(address); err != nil {
		return err
	}
	t.watcher.After(CallUnmap)
	return nil
}

func (t *Tap) unmap(address device.IOVA) error {
	if err := t.bus.Unmap(address); err != nil {
		return err
	}
	for i := range t.mappings {
		if t.mappings[i].address == address {
			t.mappings = slices.Delete(t.mappings, i, i+1)
			break
		}
	}
	t.recorder.Add(t.recorder.Unmaps.Keep(trace.Unmap{Address: trace.IOVA(address)}))
	return nil
}

// Orphan marks every mapping as a dead mediator's.
func (t *Tap) Orphan() {
	t.loan, t.halted = loan{}, false // the next mediator must see the halt for itself
	for i := range t.mappings {
		t.mappings[i].orphaned, t.mappings[i].watched = true, false
	}
}

// ReleaseOrphans unmaps what dead mediators left. The controller must have halted since.
func (t *Tap) ReleaseOrphans() (err error) {
	for i := len(t.mappings) - 1; i >= 0; i-- {
		if t.mappings[i].orphaned {
			err = errors.Join(err, t.unmap(t.mappings[i].address))
		}
	}
	return err
}

// MemoryAt returns the memory from an address to the end of its mapping, or none.
func (t *Tap) MemoryAt(address device.IOVA) []byte {
	for i := range t.mappings {
		if m := &t.mappings[i]; m.holds(address) {
			return m.memory[address-m.address:]
		}
	}
	return nil
}
