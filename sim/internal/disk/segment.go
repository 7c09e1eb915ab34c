package disk

import (
	"bytes"
	"io"
)

// Segment is a file of a [Folder]. Unlike a [File] it may be overwritten, so it keeps what it held at its last sync.
type Segment struct {
	Name   string
	folder *Folder
	// serial orders the files of a folder.
	serial        int
	data, durable []byte
	// The bytes from dirtyFrom to dirtyTo cover all that was written since the last sync.
	dirtyFrom, dirtyTo int
	// endBytes is where the last byte that is not zero ends, and syncedEndBytes where it did at the last sync.
	endBytes, syncedEndBytes int
	// truncated says that the file was cut, to shortestBytes, since then.
	truncated     bool
	shortestBytes int
}

// Bytes returns the contents. They are good until the next change.
func (s *Segment) Bytes() []byte { return s.data }

// SyncedBytes counts those that were synced, without the zeros at their end.
func (s *Segment) SyncedBytes() int { return s.syncedEndBytes }

// Replace gives the file other contents, which are durable.
func (s *Segment) Replace(contents []byte) {
	s.data, s.durable = append(s.data[:0], contents...), append(s.durable[:0], contents...)
	s.endBytes = withoutZeros(s.data)
	s.settle()
}

func (s *Segment) settle() {
	s.dirtyFrom, s.dirtyTo, s.syncedEndBytes, s.truncated = s.endBytes, s.endBytes, s.endBytes, false
}

func withoutZeros(data []byte) (lengthBytes int) {
	var zeros [64]byte
	for bytes.HasSuffix(data, zeros[:]) {
		data = data[:len(data)-len(zeros)]
	}
	return len(bytes.TrimRight(data, "\x00"))
}

func resized(data []byte, sizeBytes int) []byte {
	return append(data[:min(len(data), sizeBytes)], make([]byte, max(sizeBytes-len(data), 0))...)
}

func (s *Segment) ReadAt(into []byte, offset int64) (int, error) {
	rest := s.data[min(int(offset), len(s.data)):]
	if readBytes, fail := s.folder.fails(Call{Read, s, int(offset), into}); fail {
		return copy(into[:readBytes], rest), errIO
	}
	if n := copy(into, rest); n < len(into) {
		return n, io.EOF
	}
	return len(into), nil
}

func (s *Segment) WriteAt(data []byte, offset int64) (_ int, err error) {
	from := int(offset)
	if storedBytes, fail := s.folder.fails(Call{Write, s, from, data}); fail {
		data, err = data[:storedBytes], errFull
	}
	s.data = resized(s.data, max(len(s.data), from+len(data)))
	copy(s.data[from:], data)
	s.dirtyFrom, s.dirtyTo = min(s.dirtyFrom, from), max(s.dirtyTo, from+len(data))
	s.endBytes = withoutZeros(s.data[:max(s.endBytes, from+len(data))])
	return len(data), err
}

func (s *Segment) Truncate(sizeBytes int64) error {
	if _, fail := s.folder.fails(Call{Kind: Truncate, File: s}); fail {
		return errIO
	}
	size := int(sizeBytes)
	if size < len(s.data) && (!s.truncated || size < s.shortestBytes) {
		s.truncated, s.shortestBytes = true, size
	}
	s.data = resized(s.data, size)
	s.endBytes = withoutZeros(s.data[:min(s.endBytes, size)])
	s.dirtyFrom, s.dirtyTo = min(s.dirtyFrom, size), min(s.dirtyTo, size)
	return nil
}

func (s *Segment) Sync() error {
	if _, fail := s.folder.fails(Call{Kind: Sync, File: s}); fail {
		return errIO
	}
	if s.truncated {
		s.durable = s.durable[:min(len(s.durable), s.shortestBytes)]
	}
	s.durable = resized(s.durable, len(s.data))
	copy(s.durable[s.dirtyFrom:], s.data[s.dirtyFrom:s.dirtyTo])
	s.settle()
	return nil
}

func (s *Segment) powerCut(keptBytes int, zeroFill bool, holes uint64, keepsTruncation bool) (holed bool) {
	left := bytes.Clone(s.durable)
	if keepsTruncation {
		left = left[:min(len(left), s.shortestBytes)]
	}
	keptTo := min(s.dirtyFrom+keptBytes, s.dirtyTo)
	if zeroFill {
		left = resized(left, max(len(left), len(s.data)))
	}
	for at := s.dirtyFrom; at < keptTo; holes >>= 1 {
		end := min((at/sectorBytes+1)*sectorBytes, keptTo)
		if left = resized(left, max(len(left), end)); holes&1 == 0 {
			copy(left[at:end], s.data[at:])
		} else {
			holed = holed || end < s.endBytes
		}
		at = end
	}
	s.Replace(left)
	return holed
}
