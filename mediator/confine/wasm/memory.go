package wasm

import (
	"github.com/tetratelabs/wazero/experimental"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
)

const pageBytes = 64 << 10

// memory is an instance's linear memory, and the runtime's allocator for it.
type memory struct {
	owner *instance
	bytes []byte
	// mapping holds the bytes, unless it is nil and they are on the heap.
	mapping *mapping
}

// restore makes the memory equal to a snapshot's, which is as long.
func (m *memory) restore(initial []byte) {
	if m.mapping == nil || !m.mapping.written(len(initial), func(from, to int) { copy(m.bytes[from:to], initial[from:to]) }) {
		copy(m.bytes, initial)
	}
}

func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *memory) Reallocate(size uint64) []byte {
	limit := uint64(m.owner.config.MemoryBytes)
	if size > limit {
		m.owner.stop(link.Fail(confine.Memory, "it wanted over %d bytes of memory", limit))
	}
	if size > uint64(cap(m.bytes)) {
		m.bytes = append(make([]byte, 0, min(2*size, limit)), m.bytes...)
	}
	m.bytes = m.bytes[:size]
	return m.bytes
}

// Free does nothing, since a program may be closed while a call is running.
func (m *memory) Free() {}

// from returns the memory from an address on, which is none past its end.
func (m *memory) from(address uint32) []byte {
	return m.bytes[min(uint64(address), uint64(len(m.bytes))):]
}

// at returns the bytes that an argument of a host function points to, or stops the module.
func (m *memory) at(address, size uint64) []byte {
	rest := m.from(uint32(address))
	if size > uint64(len(rest)) {
		m.owner.stop(link.Fail(confine.Crash, "it passed the host an address outside its memory"))
	}
	return rest[:size]
}
