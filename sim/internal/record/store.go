package record

import "unsafe"

// Each chunk of a store is twice the size of the one before, up to a limit.
const (
	firstChunkBytes = 2 << 10
	chunkDoublings  = 7
)

// Store keeps values until the recorder is reset. They never move.
type Store[T any] struct {
	// chunks[:begun] are in use, and free is the unused end of the last of them.
	chunks [][]T
	begun  int
	free   []T
}

// New stores a zero value, to be filled in. For a large one that is faster than Keep, which copies it twice.
func (s *Store[T]) New() *T {
	var zero T
	value := &s.take(1)[0]
	*value = zero
	return value
}

// Keep stores one value.
func (s *Store[T]) Keep(value T) *T {
	kept := &s.take(1)[0]
	*kept = value
	return kept
}

// KeepAll stores a copy of the values.
func (s *Store[T]) KeepAll(values []T) []T {
	if len(values) == 0 {
		return nil
	}
	kept := s.take(len(values))
	copy(kept, values)
	return kept
}

func (s *Store[T]) take(count int) []T {
	if len(s.free) < count {
		s.beginChunk(count)
	}
	taken := s.free[:count:count]
	s.free = s.free[count:]
	return taken
}

func (s *Store[T]) beginChunk(count int) {
	if s.begun == len(s.chunks) {
		s.chunks = append(s.chunks, nil)
	}
	if len(s.chunks[s.begun]) < count {
		s.chunks[s.begun] = make([]T, max(count, firstChunkBytes<<min(s.begun, chunkDoublings)/s.valueBytes()))
	}
	s.free = s.chunks[s.begun]
	s.begun++
}

func (s *Store[T]) valueBytes() int { return int(unsafe.Sizeof(s.free[0])) }

// reset returns the size of the chunks that were not needed since the reset before.
func (s *Store[T]) reset() (spareBytes int) {
	for _, chunk := range s.chunks[s.begun:] {
		spareBytes += len(chunk) * s.valueBytes()
	}
	s.begun, s.free = 0, nil
	return spareBytes
}
