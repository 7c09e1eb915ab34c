package workload

import "os"

// maxMemoryBytes is the most that a spillBuffer holds in memory.
const maxMemoryBytes = 2 << 20

// spillBuffer is written from start to end, flushed, and then read at any offset. If it outgrows
// its memory it moves to a temporary file, which is unlinked at once so that not even a crash
// leaves it behind.
type spillBuffer struct {
	memory []byte
	file   *os.File
	err    error
}

func (s *spillBuffer) write(data []byte) {
	if len(s.memory)+len(data) > maxMemoryBytes {
		s.spill()
	}
	s.memory = append(s.memory, data...)
}

func (s *spillBuffer) spill() {
	if s.file == nil && s.err == nil {
		if s.file, s.err = os.CreateTemp("", "doorbell-workload-"); s.err == nil {
			s.err = os.Remove(s.file.Name())
		}
	}
	if s.err == nil {
		_, s.err = s.file.Write(s.memory)
	}
	s.memory = s.memory[:0]
}

// flush returns the first error of all the writing.
func (s *spillBuffer) flush() error {
	if s.file != nil {
		s.spill()
		s.memory = nil
	}
	return s.err
}

func (s *spillBuffer) readAt(data []byte, offset uint64) error {
	if s.file == nil {
		copy(data, s.memory[offset:])
		return nil
	}
	_, err := s.file.ReadAt(data, int64(offset))
	return err
}
