package tap

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/sim/trace"
)

// followAdminCommands learns where the I/O queues are from the commands that create them.
func (t *Tap) followAdminCommands(tail uint32) {
	for queue := &t.bus.AdminCommands; queue.Behind(tail); queue.Advance() {
		switch command := queue.Command(t.bus.Mappings); {
		case command == nil:
		case command.Opcode() == nvme.AdminCreateSQ:
			t.commands, _ = buswatch.CreatedBy(command)
		case command.Opcode() == nvme.AdminCreateCQ:
			t.completions, _ = buswatch.CreatedBy(command)
		}
	}
}

func (t *Tap) recordCommands(tail uint32) {
	for follows := false; t.commands.Next != tail; follows = true {
		event, address := t.recorder.Doorbells.New(), t.commands.NextAddress(nvme.CommandBytes)
		t.commands.Advance()
		event.Follows = follows
		copy(event.Command[:], t.bus.Mappings.From(address))
		t.Expect(address, nvme.CommandBytes)
		event.Side = t.recorder.Bytes.KeepAll(t.sideBytes((*nvme.Command)(&event.Command)))
		t.recorder.Add(event)
		t.watcher.Rang(event)
	}
}

// recordCompletions records the entries that the host acknowledges, whether or not the device posted them.
func (t *Tap) recordCompletions(head uint32) {
	for queue := &t.completions; queue.Next != head; queue.Advance() {
		var completion nvme.Completion
		copy(completion[:], t.bus.Mappings.From(queue.NextAddress(nvme.CompletionBytes)))
		t.recorder.Add(t.recorder.Completions.Keep(trace.Completion{
			ID:      trace.CommandID(completion.ID()),
			Status:  trace.Status(completion.Status()),
			Phantom: completion.Phase() != queue.Phase() || !t.watcher.Posted(),
		}))
	}
}

// recordUnread records the completions that the device has posted and the host has not acknowledged.
func (t *Tap) recordUnread() {
	queue := t.completions
	for range queue.Entries {
		completion := queue.TakeCompletion(t.bus.Mappings)
		if completion == nil {
			return
		}
		t.recorder.Add(&trace.Unread{ID: trace.CommandID(completion.ID())})
	}
}

// sideBytes returns the PRP list or the discard ranges that the device would read for a command.
func (t *Tap) sideBytes(command *nvme.Command) []byte {
	switch command.Opcode() {
	case nvme.OpDatasetManagement:
		ranges := t.bus.Mappings.From(device.IOVA(command.PRP1()))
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
	t.listBuffer = t.listBuffer[:0]
	for {
		room := (nvme.PageBytes - address.OffsetBytes()) / nvme.PRPBytes
		memory := t.bus.Mappings.From(device.IOVA(address))
		// A list that chains without naming a page would never end.
		if len(memory) == 0 || room < min(wanted, 2) {
			return t.listBuffer
		}
		t.listBuffer = append(t.listBuffer, memory[:min(wanted, room)*nvme.PRPBytes]...)
		if wanted <= room {
			return t.listBuffer
		}
		address, wanted = nvme.PRPAt(memory, room-1), wanted-(room-1)
	}
}
