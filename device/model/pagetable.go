package model

import (
	"math/bits"

	"github.com/doorbell/doorbell/device"
)

const minPageSlots = 64

// page is one mapped page. Address 0 is never mapped, so it marks a free slot.
type page struct {
	address device.IOVA
	memory  *[device.PageBytes]byte
	access  device.Access
	// mappingPages is the length of the mapping that starts here, or 0.
	mappingPages int
}

// pageTable is a hash table with linear probing. Every command maps, looks up
// and unmaps pages at addresses never seen before, and unlike a Go map this
// table leaves no tombstones to rehash.
type pageTable struct {
	slots []page // a power of two of them, at most half in use
	used  int
	// bySize[n] has 2^n slots. A cleared table starts with few again, so that one
	// long transfer does not leave all later ones missing the processor's cache.
	// Those not in use are empty, or they would keep the host's memory alive.
	bySize [bits.UintSize][]page
}

func (t *pageTable) clear() {
	clear(t.slots)
	t.slots, t.used = t.freeSlots(minPageSlots), 0
}

func (t *pageTable) freeSlots(count int) []page {
	slots := &t.bySize[sizeClass(count)]
	if *slots == nil {
		*slots = make([]page, count)
	}
	return *slots
}

func (t *pageTable) home(address device.IOVA) int {
	const goldenRatio = 0x9e3779b97f4a7c15
	slot, _ := bits.Mul64(uint64(address/device.PageBytes)*goldenRatio, uint64(len(t.slots)))
	return int(slot)
}

// probe returns the slot that holds address, or the free one that would.
func (t *pageTable) probe(address device.IOVA) int {
	i := t.home(address)
	for t.slots[i].address != address && t.slots[i].address != 0 {
		i = (i + 1) & (len(t.slots) - 1)
	}
	return i
}

func (t *pageTable) find(address device.IOVA) *page {
	if p := &t.slots[t.probe(address)]; p.address != 0 {
		return p
	}
	return nil
}

func (t *pageTable) insert(p page) {
	if t.used++; 2*t.used > len(t.slots) {
		old := t.slots
		t.slots = t.freeSlots(2 * len(old))
		for _, moved := range old {
			if moved.address != 0 {
				t.slots[t.probe(moved.address)] = moved
			}
		}
		clear(old)
	}
	t.slots[t.probe(p.address)] = p
}

// remove takes out a page that is present, and moves back any whose probe
// passed through its slot.
func (t *pageTable) remove(address device.IOVA) {
	mask := len(t.slots) - 1
	hole := t.probe(address)
	for i := (hole + 1) & mask; t.slots[i].address != 0; i = (i + 1) & mask {
		if (i-t.home(t.slots[i].address))&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = page{}
	t.used--
}
