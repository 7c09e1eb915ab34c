package mediator

import (
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// generations is how many commands use a slot before its command ids repeat. A
// duplicate completion is told from a newer command's unless it is late by a
// multiple of that. It is one short of what fits, since id FFFFh is reserved.
const generations = 1<<16/driver.MaxSlots - 1

// slot is a place for one outstanding command.
type slot struct {
	index      driver.Slot
	generation uint16
	changedAt  version
	listPages  []nvme.IOVA
	listMemory [][]byte
	command
}

// command is what the mediator keeps of an outstanding command, as it was sent.
type command struct {
	request      *request // nil in a free slot
	id           nvme.CommandID
	intent       uint64
	permit       spec.Permit
	extent       extent
	blocks       nvme.Blocks
	fua, isFlush bool
	timeoutAt    time.Duration
}

func (s *slot) nextCommandID() nvme.CommandID {
	s.generation = (s.generation + 1) % generations
	return nvme.CommandID(s.generation*driver.MaxSlots) + nvme.CommandID(s.index)
}

func (s *slot) writeList(side []byte) {
	for _, page := range s.listMemory {
		side = side[copy(page, side):]
	}
}

type slotTable struct {
	all         []slot
	free, taken driver.SlotSet
	listAddress device.IOVA
}

// open gives each slot enough list pages for the longest transfer.
func (t *slotTable) open(bus device.Bus, geometry adapter.Geometry) (err error) {
	// PRP1 names the first page, which makes up for the one that an offset adds.
	pagesPerSlot := listPagesFor(nvme.PagesTouched(0, int(geometry.MaxTransfer)*geometry.BlockBytes))
	memory := device.NewPagesFor(bus, geometry.Depth*pagesPerSlot)
	if t.listAddress, err = bus.Map(memory, device.Read); err != nil {
		return fmt.Errorf("mapping the list pages: %w", err)
	}
	t.all = make([]slot, geometry.Depth)
	for page := range geometry.Depth * pagesPerSlot {
		s, start := &t.all[page%geometry.Depth], page*device.PageBytes
		s.index = driver.Slot(page % geometry.Depth)
		s.listPages = append(s.listPages, nvme.IOVA(t.listAddress)+nvme.IOVA(start))
		s.listMemory = append(s.listMemory, memory[start:][:device.PageBytes])
		t.free = t.free.With(s.index)
	}
	return nil
}

func (t *slotTable) listBytes() int { return len(t.all[0].listPages) * device.PageBytes }

func (t *slotTable) copyListPages() [][]nvme.IOVA {
	pages := make([][]nvme.IOVA, len(t.all))
	for i := range t.all {
		pages[i] = slices.Clone(t.all[i].listPages)
	}
	return pages
}

// at returns nil for a slot that does not exist.
func (t *slotTable) at(index driver.Slot) *slot {
	if int(index) >= len(t.all) {
		return nil
	}
	return &t.all[index]
}

// holding returns the slot of the outstanding command with this id, or nil.
func (t *slotTable) holding(id nvme.CommandID) *slot {
	s := t.at(driver.Slot(id % driver.MaxSlots))
	if s == nil || s.request == nil || s.id != id {
		return nil
	}
	return s
}

// outstanding yields the slots that hold a command.
func (t *slotTable) outstanding(yield func(*slot) bool) {
	for rest := t.taken; rest != 0; rest = rest.Without(rest.Lowest()) {
		if !yield(&t.all[rest.Lowest()]) {
			return
		}
	}
}

// conflicts reports whether an outstanding command, other than except's, conflicts with e.
func (t *slotTable) conflicts(e extent, except *slot) bool {
	for s := range t.outstanding {
		if s != except && s.extent.conflicts(e) {
			return true
		}
	}
	return false
}

func (t *slotTable) occupy(s *slot, c command) {
	s.command = c
	t.free, t.taken = t.free.Without(s.index), t.taken.With(s.index)
}

func (t *slotTable) vacate(s *slot) {
	s.command = command{}
	t.free, t.taken = t.free.With(s.index), t.taken.Without(s.index)
}
