// Package disk is the storage under a simulated commit log: one file, with a
// page cache that a power cut empties.
//
// It permits a write that stops part way, a sync that fails, and an unsynced tail
// that is cut short or zero-filled. It leaves out damage to synced bytes and holes
// inside the tail; the log reports those and does not recover from them.
package disk

import (
	"bytes"
	"errors"
)

var (
	errFull = errors.New("no space left on device")
	errSync = errors.New("input/output error")
)

// File is a commitlog.Storage. The zero File is empty.
type File struct {
	data        []byte
	syncedBytes int

	// OnWrite runs before each write. It may have only some of the bytes stored, and the write fail.
	OnWrite func(lengthBytes int) (storedBytes int, fail bool)
	// OnSync runs before each sync, and may have it fail.
	OnSync func() (fail bool)
}

// Reset empties the file.
func (f *File) Reset() { f.data, f.syncedBytes = f.data[:0], 0 }

// Bytes returns the file's contents, good until the next change.
func (f *File) Bytes() []byte { return f.data }

// UnsyncedBytes counts the bytes that a power cut may lose.
func (f *File) UnsyncedBytes() int { return len(f.data) - f.syncedBytes }

func (f *File) ReadAt(into []byte, offset int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(into, offset)
}

func (f *File) WriteAt(data []byte, offset int64) (n int, err error) {
	if f.OnWrite != nil {
		if stored, fail := f.OnWrite(len(data)); fail {
			data, err = data[:stored], errFull
		}
	}
	f.resize(max(len(f.data), int(offset)+len(data)))
	return copy(f.data[offset:], data), err
}

func (f *File) Truncate(sizeBytes int64) error {
	f.resize(int(sizeBytes))
	return nil
}

func (f *File) Sync() error {
	if f.OnSync != nil && f.OnSync() {
		return errSync
	}
	f.syncedBytes = len(f.data)
	return nil
}

// PowerCut keeps the first so many unsynced bytes. With zeroFill the file keeps
// its length, as when its size reached the disk before its data.
func (f *File) PowerCut(keptBytes int, zeroFill bool) {
	sizeBytes := len(f.data)
	f.resize(f.syncedBytes + min(keptBytes, f.UnsyncedBytes()))
	if zeroFill {
		f.resize(sizeBytes)
	}
	f.syncedBytes = len(f.data)
}

func (f *File) resize(sizeBytes int) {
	if missing := sizeBytes - len(f.data); missing > 0 {
		f.data = append(f.data, make([]byte, missing)...)
	}
	f.data = f.data[:sizeBytes]
	f.syncedBytes = min(f.syncedBytes, sizeBytes)
}
