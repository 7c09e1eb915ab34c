//go:build linux && (amd64 || arm64)

package vfio

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/device"
)

const (
	// arenaBytes bounds the addresses in use, because the kernel keeps an IOMMU
	// page table for every 2 MiB that was ever mapped.
	arenaBytes = 4 << 30
	// preferredStart makes an address cut down to 32 bits fault.
	preferredStart = 1 << 32
	gapBytes       = device.PageBytes
)

// span is a range of addresses, with both ends included.
type span struct{ first, last device.IOVA }

type mapping struct {
	address device.IOVA
	memory  []byte
}

// addressSpace hands out addresses in rising order, and starts over at the end.
type addressSpace struct {
	start, end, next device.IOVA
	live             []mapping // sorted by address
}

// newAddressSpace puts its arena at the lowest place above 4 GiB that has room,
// or else in the widest range. It keeps off the device's own BARs, because a
// device may take such an address for its own memory, as QEMU's does.
func newAddressSpace(valid, bars []span) addressSpace {
	for _, bar := range bars {
		valid = without(valid, bar)
	}
	var best addressSpace
	for _, s := range valid {
		start := (s.first + gapBytes + device.PageBytes - 1) &^ (device.PageBytes - 1)
		if s.last >= preferredStart+arenaBytes {
			start = max(start, preferredStart)
		}
		if room := min(arenaBytes, max(s.last, start)-start); room > best.end-best.start {
			best = addressSpace{start: start, next: start, end: start + room}
		}
	}
	return best
}

func without(spans []span, hole span) (rest []span) {
	for _, s := range spans {
		if s.first < hole.first {
			rest = append(rest, span{s.first, min(s.last, hole.first-1)})
		}
		if s.last > hole.last {
			rest = append(rest, span{max(s.first, hole.last+1), s.last})
		}
	}
	return rest
}

func (s *addressSpace) take(memory []byte) (device.IOVA, bool) {
	needed := device.IOVA(len(memory) + gapBytes)
	for _, address := range [...]device.IOVA{s.next, s.start} {
		index, _ := s.find(address)
		for ; index < len(s.live) && s.live[index].address < address+needed; index++ {
			address = s.live[index].address + device.IOVA(len(s.live[index].memory)+gapBytes)
		}
		if address+needed <= s.end {
			s.live = slices.Insert(s.live, index, mapping{address, memory})
			s.next = address + needed
			return address, true
		}
	}
	return 0, false
}

func (s *addressSpace) find(address device.IOVA) (index int, found bool) {
	return slices.BinarySearchFunc(s.live, address, func(m mapping, a device.IOVA) int { return cmp.Compare(m.address, a) })
}

func (s *addressSpace) release(address device.IOVA) {
	if index, found := s.find(address); found {
		s.live = slices.Delete(s.live, index, index+1)
	}
}
