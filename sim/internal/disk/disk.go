// Package disk is the storage under a simulated commit log: one file, with a
// page cache that a power cut empties.
//
// It permits a write that stops part way, a read or a sync that fails, and an unsynced tail
// that is cut short, zero-filled or loses any of its sectors. Its user may also replace the
// contents, as damage at rest. It leaves out a truncation that fails, or that a power cut undoes.
package disk

import (
	"io"
	"os"
)

const (
	// A File with Spill stays in memory up to spillFromBytes, so that a default run needs no
	// temporary folder. After that it keeps no more than spillBytes there.
	spillFromBytes, spillBytes = 16 << 20, 1 << 20
	sectorBytes                = 512
)

// File is a commitlog.Storage. The zero File is empty.
type File struct {
	// The file is the first spilledBytes of spilled, and then tail.
	spilled                   *os.File
	tail                      []byte
	spilledBytes, syncedBytes int

	// OnWrite runs before each write. It may have only some of the bytes stored, and the write fail.
	OnWrite func(lengthBytes int) (storedBytes int, fail bool)
	// OnRead runs before each read. It may have only some of the bytes read, and the read fail.
	OnRead func(offset, lengthBytes int) (readBytes int, fail bool)
	// OnSync runs before each sync, and may have it fail.
	OnSync func() (fail bool)
	// Spill, if set, has all but the end of a long file kept in a temporary file of the machine's.
	// It is called with any error of that one, which is no simulated fault, and must not return.
	Spill func(error)
}

// Reset empties the file.
func (f *File) Reset() {
	if f.spilled != nil {
		_ = f.spilled.Close() // nothing of it is wanted
	}
	f.spilled, f.tail, f.spilledBytes, f.syncedBytes = nil, f.tail[:0], 0, 0
}

// Bytes returns the contents of a file without Spill. They are good until the next change.
func (f *File) Bytes() []byte { return f.tail }

// SizeBytes is the file's length.
func (f *File) SizeBytes() int { return f.spilledBytes + len(f.tail) }

// UnsyncedBytes counts the bytes that a power cut may lose.
func (f *File) UnsyncedBytes() int { return f.SizeBytes() - f.syncedBytes }

// Contents reads the file with no faults.
func (f *File) Contents() io.Reader {
	return io.NewSectionReader((*faultless)(f), 0, int64(f.SizeBytes()))
}

// Replace gives the file other contents, which are durable.
func (f *File) Replace(contents []byte) {
	f.Reset()
	f.tail, f.syncedBytes = append(f.tail, contents...), len(contents)
}

func (f *File) ReadAt(into []byte, offset int64) (int, error) {
	if f.OnRead != nil {
		if readBytes, fail := f.OnRead(int(offset), len(into)); fail {
			n, _ := (*faultless)(f).ReadAt(into[:readBytes], offset)
			return n, errIO
		}
	}
	return (*faultless)(f).ReadAt(into, offset)
}

type faultless File

func (file *faultless) ReadAt(into []byte, offset int64) (n int, err error) {
	f := (*File)(file)
	if n = f.spilledPart(into, offset); n > 0 {
		f.must(f.spilled.ReadAt(into[:n], offset))
	}
	if n += copy(into[n:], f.tailFrom(offset)); n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

func (f *File) WriteAt(data []byte, offset int64) (_ int, err error) {
	if f.OnWrite != nil {
		if stored, fail := f.OnWrite(len(data)); fail {
			data, err = data[:stored], errFull
		}
	}
	return f.store(data, offset), err
}

func (f *File) store(data []byte, offset int64) int {
	f.resize(max(f.SizeBytes(), int(offset)+len(data)))
	n := f.spilledPart(data, offset)
	if n > 0 {
		f.must(f.spilled.WriteAt(data[:n], offset))
	}
	return n + copy(f.tailFrom(offset), data[n:])
}

// spilledPart counts the bytes of a transfer that come before the tail.
func (f *File) spilledPart(data []byte, offset int64) int {
	return min(max(f.spilledBytes-int(offset), 0), len(data))
}

func (f *File) tailFrom(offset int64) []byte {
	return f.tail[min(max(int(offset)-f.spilledBytes, 0), len(f.tail)):]
}

func (f *File) Truncate(sizeBytes int64) error {
	f.resize(int(sizeBytes))
	return nil
}

func (f *File) Sync() error {
	if f.OnSync != nil && f.OnSync() {
		return errIO
	}
	f.syncedBytes = f.SizeBytes()
	return nil
}

// PowerCut keeps the first so many unsynced bytes. With zeroFill the file keeps
// its length, as when its size reached the disk before its data. Of the i-th sector that has
// any of the kept bytes, those are lost after all if bit i of holes is set. It reports whether any were.
func (f *File) PowerCut(keptBytes int, zeroFill bool, holes uint64) (holed bool) {
	sizeBytes := f.SizeBytes()
	f.resize(f.syncedBytes + min(keptBytes, f.UnsyncedBytes()))
	for at := f.syncedBytes; holes != 0 && at < f.SizeBytes(); holes >>= 1 {
		end := min((at/sectorBytes+1)*sectorBytes, f.SizeBytes())
		if holes&1 != 0 {
			holed = true
			f.store(make([]byte, end-at), int64(at))
		}
		at = end
	}
	if zeroFill {
		f.resize(sizeBytes)
	}
	f.syncedBytes = f.SizeBytes()
	return holed
}

func (f *File) resize(sizeBytes int) {
	for f.SizeBytes() < sizeBytes {
		if f.Spill != nil && f.SizeBytes() >= spillFromBytes && len(f.tail) >= spillBytes {
			f.spillTail()
		}
		f.tail = append(f.tail, make([]byte, min(sizeBytes-f.SizeBytes(), spillBytes))...)
	}
	f.spilledBytes = min(f.spilledBytes, sizeBytes)
	f.tail, f.syncedBytes = f.tail[:sizeBytes-f.spilledBytes], min(f.syncedBytes, sizeBytes)
}

func (f *File) spillTail() {
	if f.spilled == nil {
		file, err := os.CreateTemp("", "doorbell-log-")
		f.must(0, err)
		f.spilled = file
		f.must(0, os.Remove(file.Name())) // so that it goes with the process, however that ends
	}
	f.must(f.spilled.WriteAt(f.tail, int64(f.spilledBytes)))
	f.spilledBytes, f.tail = f.SizeBytes(), f.tail[:0]
}

func (f *File) must(_ int, err error) {
	if err != nil {
		f.Spill(err)
	}
}
