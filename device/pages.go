package device

import "unsafe"

// NewPages returns zeroed, page-aligned memory that a [Bus] can map.
func NewPages(count int) []byte {
	size := count * PageBytes
	// The allocator aligns most page multiples by itself; pad only when it did not.
	memory := make([]byte, size)
	if misalignment(memory) == 0 {
		return memory
	}
	memory = make([]byte, size+PageBytes)
	start := (PageBytes - misalignment(memory)) % PageBytes
	return memory[start : start+size : start+size]
}

// NewPagesFor returns memory for the queues and lists that a mediator maps on a bus. It is from [NewPages], unless
// the bus has a method of that name and keeps memory of its own for them, as one that starts many mediators may.
func NewPagesFor(bus Bus, count int) []byte {
	if source, ok := bus.(interface{ NewPages(count int) []byte }); ok {
		return source.NewPages(count)
	}
	return NewPages(count)
}

// IsPages reports whether memory is one or more whole, aligned pages.
func IsPages(memory []byte) bool {
	return len(memory) > 0 && len(memory)%PageBytes == 0 && misalignment(memory) == 0
}

func misalignment(memory []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % PageBytes)
}
