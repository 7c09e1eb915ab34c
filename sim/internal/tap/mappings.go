package tap

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/sim/trace"
)

// loan is the buffer that the client is handing to the mediator.
type loan struct {
	request trace.RequestID
	pages   []byte
}

// Lend names the request whose buffer may be mapped next. The tap recognizes the
// buffer by its address in the host's memory, not by anything that the mediator says.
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
	if owner == 0 && access == device.Read {
		t.shadows.watched = append(t.shadows.watched, watchedMapping{Mapping: buswatch.Mapping{Address: address, Memory: memory}})
		t.shadows.valid = false
	}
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
	t.shadows.watched = slices.DeleteFunc(t.shadows.watched, func(m watchedMapping) bool { return m.Address == address })
	t.orphans = slices.DeleteFunc(t.orphans, func(orphan device.IOVA) bool { return orphan == address })
	t.recorder.Add(t.recorder.Unmaps.Keep(trace.Unmap{Address: trace.IOVA(address)}))
	return nil
}

// Orphan marks every mapping as left behind by a mediator that crashed.
func (t *Tap) Orphan() {
	t.loan, t.halted = loan{}, false // the next mediator must see the halt for itself
	t.orphans, t.shadows.watched = t.orphans[:0], t.shadows.watched[:0]
	for _, mapping := range t.bus.Mappings {
		t.orphans = append(t.orphans, mapping.Address)
	}
}

// ReleaseOrphans unmaps what crashed mediators left, newest first. The controller must have halted since.
func (t *Tap) ReleaseOrphans() (err error) {
	for i := len(t.orphans) - 1; i >= 0; i-- {
		err = errors.Join(err, t.unmap(t.orphans[i]))
	}
	return err
}

// Tracked returns the mappings and the admin queues as the tap follows them, for the bus below it to read.
func (t *Tap) Tracked() *buswatch.Bus { return &t.bus }
