package buswatch

import "github.com/doorbell/doorbell/device"

// Mapping is host memory that the device can reach at Address.
type Mapping struct {
	Address device.IOVA
	Memory  []byte
	Access  device.Access
}

// Holds reports whether an address lies inside the mapping.
func (m *Mapping) Holds(address device.IOVA) bool {
	return address >= m.Address && address-m.Address < device.IOVA(len(m.Memory))
}

// Mappings are all that is mapped now, oldest first. A linear search is enough, because
// the queues are mapped first and are what is looked up most.
type Mappings []Mapping

// Find returns the mapping that holds an address, or nil.
func (m Mappings) Find(address device.IOVA) *Mapping {
	for i := range m {
		if m[i].Holds(address) {
			return &m[i]
		}
	}
	return nil
}

// From returns the memory from an address to the end of its mapping, or nil if it is not mapped.
func (m Mappings) From(address device.IOVA) []byte {
	if mapping := m.Find(address); mapping != nil {
		return mapping.Memory[address-mapping.Address:]
	}
	return nil
}

// Bytes returns the memory at an address, or nil unless all of it lies within one mapping.
func (m Mappings) Bytes(address device.IOVA, lengthBytes int) []byte {
	if memory := m.From(address); len(memory) >= lengthBytes {
		return memory[:lengthBytes]
	}
	return nil
}
