package wasm

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sharedImage is a snapshot's memory as a file that instances map copy-on-write. The
// kernel then knows which pages each has written, and only those need restoring.
type sharedImage struct {
	file       *os.File
	limitBytes int
}

// pagemap has 8 bytes for each of this process's pages. It is nil if it cannot be read.
var pagemap = sync.OnceValue(func() *os.File {
	file, _ := os.Open("/proc/self/pagemap")
	return file
})

const (
	pagemapEntryBytes                  = 8
	pagePresent, pageSwapped, pageFile = 1 << 63, 1 << 62, 1 << 61
)

// shareImage returns nil if this kernel cannot do it.
func shareImage(content []byte, limitBytes int) *sharedImage {
	fd, err := unix.MemfdCreate("doorbell-wasm", unix.MFD_CLOEXEC)
	if err != nil {
		return nil
	}
	image := &sharedImage{os.NewFile(uintptr(fd), "image"), limitBytes}
	_, err = image.file.Write(content)
	if errors.Join(err, image.file.Truncate(int64(limitBytes))) != nil || !image.seesWrites() {
		image.close()
		return nil
	}
	return image
}

// seesWrites tests that a write shows in pagemap, since an emulated kernel may not implement that.
func (s *sharedImage) seesWrites() (seen bool) {
	m := s.newMapping()
	if m == nil {
		return false
	}
	defer m.free()
	m.bytes[0]++
	return m.written(1, func(from, _ int) { seen = from == 0 }) && seen
}

func (s *sharedImage) close() {
	if s != nil {
		_ = s.file.Close() // mappings outlive it
	}
}

// mapping is one instance's view of the image, as long as the limit of its memory.
type mapping struct {
	bytes   []byte
	entries []byte
	cleanup runtime.Cleanup
}

// newMapping returns nil if it cannot be made.
func (s *sharedImage) newMapping() *mapping {
	if s == nil {
		return nil
	}
	bytes, err := unix.Mmap(int(s.file.Fd()), 0, s.limitBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_NORESERVE)
	if err != nil {
		return nil
	}
	m := &mapping{bytes: bytes}
	m.cleanup = runtime.AddCleanup(m, unmap, bytes) // for a driver that nobody closes
	return m
}

func unmap(bytes []byte) { _ = unix.Munmap(bytes) }

func (m *mapping) free() {
	m.cleanup.Stop()
	unmap(m.bytes)
}

// written visits each page of the first size bytes that was ever written, or else returns false.
func (m *mapping) written(size int, visit func(from, to int)) bool {
	page := os.Getpagesize()
	if need := (size + page - 1) / page * pagemapEntryBytes; need != len(m.entries) {
		m.entries = make([]byte, need)
	}
	first := uintptr(unsafe.Pointer(unsafe.SliceData(m.bytes))) / uintptr(page)
	if _, err := pagemap().ReadAt(m.entries, int64(first)*pagemapEntryBytes); err != nil {
		return false
	}
	for from, entries := 0, m.entries; len(entries) > 0; from, entries = from+page, entries[pagemapEntryBytes:] {
		if e := le.Uint64(entries); e&pageSwapped != 0 || e&(pagePresent|pageFile) == pagePresent {
			visit(from, min(from+page, size))
		}
	}
	return true
}
