package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

const (
	// maxFaults bounds the faults kept for TakeDMAFault. Later ones are dropped.
	maxFaults = 64
	// maxGapPages is the most that scattering leaves between neighbours.
	maxGapPages = 3
)

// arenas bounds the stretches of address space that mappings come from. Each is
// used from the bottom up and never again, so a stale address always faults.
var arenas = [...]device.IOVA{1 << 20, 1 << 31, 1 << 32, 1 << 40, 1 << 63}

// DMAFault is an access by the controller that the IOMMU blocked.
type DMAFault struct {
	Address device.IOVA
	Access  device.Access
}

type iommu struct {
	pages     pageTable
	unused    [len(arenas) - 1]device.IOVA // the next address in each arena
	scattered bool
	scatter   choice.Source
	faults    []DMAFault
}

func (m *iommu) renew(scatter uint64) {
	m.pages.clear()
	copy(m.unused[:], arenas[:])
	m.scattered, m.scatter = scatter != 0, choice.Seed(scatter)
	m.faults = m.faults[:0]
}

// Map implements [device.Bus]. No address is handed out twice.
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
	mappingPages := len(memory) / device.PageBytes
	for at := 0; at < len(memory); at += device.PageBytes {
		c.iommu.pages.insert(page{
			address:      address + device.IOVA(at),
			memory:       (*[device.PageBytes]byte)(memory[at:]),
			access:       access,
			mappingPages: mappingPages,
		})
		mappingPages = 0
	}
	return address, nil
}

func (m *iommu) allocate(size device.IOVA) (device.IOVA, bool) {
	var arena int
	var gap device.IOVA
	if m.scattered {
		arena = m.scatter.Between(0, len(m.unused)-1)
		gap = device.IOVA(m.scatter.Between(0, maxGapPages)) * device.PageBytes
	}
	for ; arena < len(m.unused); arena++ {
		if address := m.unused[arena] + gap; address+size <= arenas[arena+1] {
			m.unused[arena] = address + size
			return address, true
		}
	}
	return 0, false
}

// Unmap implements [device.Bus].
func (c *Controller) Unmap(address device.IOVA) error {
	first := c.iommu.pages.find(address)
	if first == nil || first.mappingPages == 0 {
		return fmt.Errorf("model: no mapping starts at %#x", uint64(address))
	}
	for i := range device.IOVA(first.mappingPages) {
		c.iommu.pages.remove(address + i*device.PageBytes)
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
	if p := m.pages.find(device.IOVA(address.Page())); p != nil && p.access&access != 0 {
		return p.memory[address.OffsetBytes():]
	}
	if len(m.faults) < maxFaults {
		m.faults = append(m.faults, DMAFault{Address: device.IOVA(address), Access: access})
	}
	return nil
}
