package model

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/internal/hashtable"
)

const (
	// maxFaults bounds the faults kept for TakeDMAFault. Later ones are dropped.
	maxFaults = 64
	// maxGapPages is the most that scattering leaves between neighbours.
	maxGapPages = 3
	// initialPages is how many the table of mapped pages has room for at first.
	initialPages = 31
)

// arenas bounds the stretches of address space that mappings come from. Each is
// used from the bottom up and never again, so a stale address always faults.
var arenas = [...]device.IOVA{1 << 20, 1 << 31, 1 << 32, 1 << 40, 1 << 63}

// DMAFault is an access by the controller that the IOMMU blocked.
type DMAFault struct {
	Address device.IOVA
	Access  device.Access
}

// page is one mapped page. The zero page stands for none.
type page struct {
	memory *[device.PageBytes]byte
	access device.Access
	// mappingPages is the length of the mapping that starts here, or 0.
	mappingPages uint32
}

// pageKey rotates the page's number into the low bits, since consecutive numbers hash most evenly.
func pageKey(address device.IOVA) hashtable.Key {
	return hashtable.Key{Low: bits.RotateLeft64(uint64(address), -12)}
}

type iommu struct {
	pages     hashtable.Table[page]
	unused    [len(arenas) - 1]device.IOVA // the next address in each arena
	scattered bool
	scatter   choice.Source
	faults    []DMAFault
	// wanted is where the next mapping is to lie, or 0. anyPlaced says that some mapping is not from an arena.
	wanted    device.IOVA
	anyPlaced bool
	regions   []Region
	// lastBlocked is the address of the latest fault, even of one that was dropped.
	lastBlocked nvme.IOVA
}

// Region is whole pages of memory that lie at a fixed address.
type Region struct {
	Address device.IOVA
	Memory  []byte
}

// SetMemory is for a host with no IOMMU. The controller may read and write
// all of the regions, besides what is mapped, until the next call.
func (c *Controller) SetMemory(regions []Region) { c.iommu.regions = regions }

func (m *iommu) renew(scatter uint64) {
	m.pages.Release()
	m.pages.Reset(initialPages)
	copy(m.unused[:], arenas[:])
	m.scattered, m.scatter = scatter != 0, choice.Seed(scatter)
	m.faults, m.wanted, m.anyPlaced, m.regions = m.faults[:0], 0, false, nil
}

// Place has the next mapping begin at a page's address, if nothing is in its way there. Zero withdraws the wish.
func (c *Controller) Place(address device.IOVA) { c.iommu.wanted = address }

// Map implements [device.Bus]. No address is handed out twice, except through [Controller.Place].
func (c *Controller) Map(memory []byte, access device.Access) (device.IOVA, error) {
	if !device.IsPages(memory) {
		return 0, fmt.Errorf("model: cannot map %d bytes that are not whole, aligned pages", len(memory))
	}
	if access == 0 || access&^(device.Read|device.Write) != 0 {
		return 0, fmt.Errorf("model: cannot map with access %#x: it must be read, write or both", uint8(access))
	}
	address, found := c.iommu.allocate(device.IOVA(len(memory)))
	if !found {
		return 0, errors.New("model: out of device addresses")
	}
	mappingPages := uint32(len(memory) / device.PageBytes)
	for at := 0; at < len(memory); at += device.PageBytes {
		c.iommu.pages.Put(pageKey(address+device.IOVA(at)), page{(*[device.PageBytes]byte)(memory[at:]), access, mappingPages})
		mappingPages = 0
	}
	return address, nil
}

func (m *iommu) allocate(size device.IOVA) (device.IOVA, bool) {
	wanted := m.wanted
	if m.wanted = 0; wanted != 0 && wanted%device.PageBytes == 0 && wanted+size-1 > wanted && m.isFree(wanted, size) {
		m.anyPlaced = true
		return wanted, true
	}
	var arena int
	var gap device.IOVA
	if m.scattered {
		arena = m.scatter.Between(0, len(m.unused)-1)
		gap = device.IOVA(m.scatter.Between(0, maxGapPages)) * device.PageBytes
	}
	for ; arena < len(m.unused); arena++ {
		for address := m.unused[arena] + gap; address+size <= arenas[arena+1]; address += size {
			if !m.anyPlaced || m.isFree(address, size) {
				m.unused[arena] = address + size
				return address, true
			}
		}
	}
	return 0, false
}

func (m *iommu) isFree(address, size device.IOVA) bool {
	for at := device.IOVA(0); at < size; at += device.PageBytes {
		if _, mapped := m.pages.Get(pageKey(address + at)); mapped {
			return false
		}
	}
	return true
}

// Unmap implements [device.Bus].
func (c *Controller) Unmap(address device.IOVA) error {
	first, _ := c.iommu.pages.Get(pageKey(address))
	if first.mappingPages == 0 {
		return fmt.Errorf("model: no mapping starts at %#x", uint64(address))
	}
	for i := range device.IOVA(first.mappingPages) {
		c.iommu.pages.Remove(pageKey(address + i*device.PageBytes))
	}
	return nil
}

// TakeDMAFault returns the oldest blocked access not yet taken. At most 64 are kept.
func (c *Controller) TakeDMAFault() (DMAFault, bool) {
	if len(c.iommu.faults) == 0 {
		return DMAFault{}, false
	}
	fault := c.iommu.faults[0]
	c.iommu.faults = slices.Delete(c.iommu.faults, 0, 1)
	return fault, true
}

// reach returns host memory from address to the end of its page, or records a
// fault and returns nil.
func (m *iommu) reach(address nvme.IOVA, access device.Access) []byte {
	if p, _ := m.pages.Get(pageKey(device.IOVA(address.Page()))); p.access&access != 0 {
		return p.memory[address.OffsetBytes():]
	}
	for _, r := range m.regions {
		if at := device.IOVA(address.Page()) - r.Address; at < device.IOVA(len(r.Memory)) {
			return r.Memory[at:][address.OffsetBytes():device.PageBytes]
		}
	}
	if m.lastBlocked = address; len(m.faults) < maxFaults {
		m.faults = append(m.faults, DMAFault{Address: device.IOVA(address), Access: access})
	}
	return nil
}
