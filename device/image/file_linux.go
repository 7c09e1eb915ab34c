package image

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// zeroChunkBytes is how much is looked at in one step, where holes cannot be punched.
const zeroChunkBytes = 64 << 10

// file is storage in a regular file.
type file struct {
	handle     *os.File
	descriptor int
	sizeBytes  int64
	// isInMemory is for tmpfs, which refuses RWF_NOWAIT though it has no disk to wait for.
	isInMemory bool
}

func (f *file) readCached(into [][]byte, offset int64) bool {
	call, flags := uintptr(unix.SYS_PREADV2), uintptr(unix.RWF_NOWAIT)
	if f.isInMemory {
		call, flags = unix.SYS_PREADV, 0
	}
	var room [4]unix.Iovec
	vectors, length := appendVectors(room[:0], into, 0)
	// The call all but never blocks, so the scheduler need not hear of it.
	moved, _, errno := syscall.RawSyscall6(call, uintptr(f.descriptor), uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)),
		uintptr(offset), uintptr(offset>>32), flags)
	runtime.KeepAlive(into)
	return errno == 0 && int(moved) == length
}

func (f *file) read(into [][]byte, offset int64) error {
	return f.transfer(unix.SYS_PREADV, into, offset, errShrunk)
}

func (f *file) write(from [][]byte, offset int64) error {
	if err := f.checkSize(); err != nil {
		return err
	}
	return f.transfer(unix.SYS_PWRITEV, from, offset, io.ErrShortWrite)
}

// transfer repeats a call until it has moved all of the memory. It returns stuck if a call moves nothing.
func (f *file) transfer(call uintptr, memory [][]byte, offset int64, stuck error) error {
	var room [4]unix.Iovec
	for done := 0; ; {
		vectors, left := appendVectors(room[:0], memory, done)
		at := offset + int64(done)
		moved, _, errno := syscall.Syscall6(call, uintptr(f.descriptor), uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)),
			uintptr(at), uintptr(at>>32), 0)
		switch {
		case errno == unix.EINTR:
		case errno != 0:
			return errno
		case int(moved) == left:
			runtime.KeepAlive(memory)
			return nil
		case moved == 0:
			return stuck
		default:
			done += int(moved)
		}
	}
}

// appendVectors describes memory, but for its first skipped bytes, and returns the length. Pages that are neighbours become one vector.
func appendVectors(vectors []unix.Iovec, memory [][]byte, skipped int) (_ []unix.Iovec, length int) {
	var end uintptr
	for _, part := range memory {
		cut := min(skipped, len(part))
		if part, skipped = part[cut:], skipped-cut; len(part) == 0 {
			continue
		}
		start := uintptr(unsafe.Pointer(&part[0]))
		if start != end {
			vectors = append(vectors, unix.Iovec{Base: &part[0]})
		}
		last := &vectors[len(vectors)-1]
		last.SetLen(int(last.Len) + len(part))
		end, length = start+uintptr(len(part)), length+len(part)
	}
	return vectors, length
}

func (f *file) zero(offset, length int64) error {
	if err := f.checkSize(); err != nil {
		return err
	}
	err := uninterrupted(func() error {
		return unix.Fallocate(f.descriptor, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return f.overwrite(offset, length)
	}
	return err
}

// overwrite writes zeros only over other data, so that a sparse file does not fill up.
func (f *file) overwrite(offset, length int64) error {
	buffer := make([]byte, min(length, zeroChunkBytes))
	for end := offset + length; offset < end; offset += zeroChunkBytes {
		chunk := buffer[:min(end-offset, zeroChunkBytes)]
		if err := f.read([][]byte{chunk}, offset); err == nil && bytes.Count(chunk, []byte{0}) == len(chunk) {
			continue
		}
		clear(chunk)
		if err := f.write([][]byte{chunk}, offset); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) sync() error {
	if err := uninterrupted(func() error { return unix.Fdatasync(f.descriptor) }); err != nil {
		return err
	}
	return f.checkSize()
}

func (f *file) size() (int64, error) { return unix.Seek(f.descriptor, 0, io.SeekEnd) }

func (f *file) checkSize() error {
	sizeBytes, err := f.size()
	if err == nil && sizeBytes < f.sizeBytes {
		return errShrunk
	}
	return err
}

// close unlocks first, since a child process that is being started shares the open file for a moment.
func (f *file) close() error {
	_ = f.setLock(unix.F_UNLCK) // closing does it too
	return f.handle.Close()
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}
