package tracebuf

import "unsafe"

// chunkBytes is small, so that a chunk which has just been cleared is still in the processor's cache when it is filled.
const chunkBytes = 4 << 10

// Store keeps values until the recorder is reset. They never move.
type Store[T any] struct {
	// chunks[:begun] are in use. The last of them is current, and holds so many used values.
	chunks      [][]T
	current     []T
	begun, used int
}

// New stores a zero value, to be filled in. For a large one that is faster than Keep, which copies it twice.
func (s *Store[T]) New() *T {
	if s.used == len(s.current) {
		s.beginChunk(1)
	}
	s.used++
	return &s.current[s.used-1]
}

// Keep stores one value.
func (s *Store[T]) Keep(value T) *T {
	kept := s.New()
	*kept = value
	return kept
}

// KeepAll stores a copy of the values.
func (s *Store[T]) KeepAll(values []T) []T {
	if len(values) == 0 {
		return nil
	}
	if s.used+len(values) > len(s.current) {
		s.beginChunk(len(values))
	}
	start := s.used
	s.used += copy(s.current[start:], values)
	return s.current[start:s.used:s.used]
}

// beginChunk is rare, and stays out of line so that its callers are small.
//
//go:noinline
func (s *Store[T]) beginChunk(count int) {
	if s.begun == len(s.chunks) {
		s.chunks = append(s.chunks, nil)
	}
	if len(s.chunks[s.begun]) < count {
		s.chunks[s.begun] = make([]T, max(count, chunkBytes/s.valueBytes()))
	}
	s.current, s.used = s.chunks[s.begun], 0
	s.begun++
	clear(s.current)
}

func (s *Store[T]) valueBytes() int { return int(unsafe.Sizeof(s.current[0])) }

// reset returns the size of the chunks that were not needed since the reset before.
func (s *Store[T]) reset() (spareBytes int) {
	for _, chunk := range s.chunks[s.begun:] {
		spareBytes += len(chunk) * s.valueBytes()
	}
	s.current, s.begun, s.used = nil, 0, 0
	return spareBytes
}
