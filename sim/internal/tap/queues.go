package tap

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/trace"
)

// ring is a queue in memory, and how far the tap has followed it.
type ring struct {
	address       device.IOVA
	entries, next uint32
	// wrapped flips at each wrap: a posted completion's phase is its opposite.
	wrapped bool
}

func (r *ring) accepts(index uint32) bool { return index < r.entries }

// take returns the address of the next entry, and passes it.
func (r *ring) take(entryBytes int) device.IOVA {
	address := r.address + device.IOVA(int(r.next)*entryBytes)
	if r.next++; r.next == r.entries {
		r.next, r.wrapped = 0, !r.wrapped
	}
	return address
}

func (t *Tap) followAdminCommands(tail uint32) {
	for t.admin.accepts(tail) && t.admin.accepts(t.admin.next) && t.admin.next != tail {
		var command nvme.Command
		copy(command[:], t.MemoryAt(t.admin.take(nvme.CommandBytes)))
		created := ring{address: device.IOVA(command.PRP1()), entries: command.Dword(10)>>16 + 1}
		switch command.Opcode() {
		case nvme.AdminCreateSQ:
			t.submit = created
		case nvme.AdminCreateCQ:
			t.receive = created
		}
	}
}

func (t *Tap) recordCommands(tail uint32) {
	for t.submit.next != tail {
		event, address := t.recorder.Doorbells.New(), t.submit.take(nvme.CommandBytes)
		copy(event.Command[:], t.MemoryAt(address))
		t.Expect(address, nvme.CommandBytes)
		event.Side = t.recorder.Bytes.KeepAll(t.sideBytes((*nvme.Command)(&event.Command)))
		t.recorder.Add(event)
		t.watcher.Rang(event)
	}
}

func (t *Tap) recordCompletions(head uint32) {
	for t.receive.next != head {
		var completion nvme.Completion
		posted := !t.receive.wrapped
		copy(completion[:], t.MemoryAt(t.receive.take(nvme.CompletionBytes)))
		t.recorder.Add(t.recorder.Completions.Keep(trace.Completion{
			ID:      trace.CommandID(completion.ID()),
			Status:  trace.Status(completion.Status()),
			Phantom: completion.Phase() != posted,
		}))
	}
}

// sideBytes reads the PRP list or the discard ranges that the device would.
func (t *Tap) sideBytes(command *nvme.Command) []byte {
	switch command.Opcode() {
	case nvme.OpDatasetManagement:
		ranges := t.MemoryAt(device.IOVA(command.PRP1()))
		return ranges[:min(len(ranges), command.Ranges()*nvme.RangeBytes)]
	case nvme.OpRead, nvme.OpWrite, nvme.OpCompare:
		pages := nvme.PagesTouched(command.PRP1().OffsetBytes(), int(command.Blocks())*t.blockBytes)
		if pages > 2 {
			return t.prpList(command.PRP2(), pages-1)
		}
	}
	return nil
}

func (t *Tap) prpList(address nvme.IOVA, wanted int) []byte {
	t.side = t.side[:0]
	for {
		room := (nvme.PageBytes - address.OffsetBytes()) / nvme.PRPBytes
		memory := t.MemoryAt(device.IOVA(address))
		// A list that chains without naming a page would never end.
		if len(memory) == 0 || room < min(wanted, 2) {
			return t.side
		}
		t.side = append(t.side, memory[:min(wanted, room)*nvme.PRPBytes]...)
		if wanted <= room {
			return t.side
		}
		address, wanted = nvme.PRPAt(memory, room-1), wanted-(room-1)
	}
}
