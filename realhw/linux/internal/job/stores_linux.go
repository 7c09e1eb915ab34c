package job

import (
	"errors"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawStore is a stretch of a block device that is open with O_DIRECT.
type rawStore struct {
	device   *os.File
	start    int64
	aio      aioContext
	zeroings int
}

func openRawStore(path string, start int64, depth int) (s *rawStore, err error) {
	s = &rawStore{start: start}
	if s.aio, err = newAIOContext(depth); err != nil {
		return nil, err
	}
	s.device, err = os.OpenFile(path, os.O_RDWR|unix.O_DIRECT, 0)
	return s, err
}

func (s *rawStore) read(into []byte, offset int64) error {
	_, err := s.device.ReadAt(into, s.start+offset)
	return err
}

func (s *rawStore) write(data []byte, offset int64, isDurable bool) error {
	if isDurable {
		return s.writeWithFUA(data, offset)
	}
	_, err := s.device.WriteAt(data, s.start+offset)
	return err
}

// writeWithFUA is asynchronous because Linux follows any other O_DSYNC write with a flush, which would hide a FUA that was ignored.
func (s *rawStore) writeWithFUA(data []byte, offset int64) error {
	request := newAIOWrite(s.device, data, s.start+offset, unix.RWF_DSYNC)
	if err := s.aio.submit(request); err != nil {
		return err
	}
	errs, err := s.aio.await(request)
	return errors.Join(append(errs, err)...)
}

// writeZeroes takes turns between the two ways to ask. A punched hole lets the device deallocate, and fails if it has no Write Zeroes.
func (s *rawStore) writeZeroes(offset, length int64) error {
	if s.zeroings++; s.zeroings%2 == 0 {
		if err := punchHole(s.device, s.start+offset, length); !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	return ioctl(s.device, unix.BLKZEROOUT, &[2]int64{s.start + offset, length})
}

// discard takes a device that has no such command as one that kept every block.
func (s *rawStore) discard(offset, length int64) error {
	if err := ioctl(s.device, unix.BLKDISCARD, &[2]int64{s.start + offset, length}); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return nil
}

func (s *rawStore) flush() error { return s.device.Sync() }

func ioctl[T any](file *os.File, request uintptr, argument *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return errno
	}
	return nil
}

// fileStore is a sparse file. Writes go through the kernel's cache.
type fileStore struct{ cached, direct *os.File }

func openFileStore(path string) (s *fileStore, err error) {
	s = new(fileStore)
	if s.cached, err = os.OpenFile(path, os.O_RDWR, 0); err == nil {
		s.direct, err = os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	}
	return s, err
}

func (s *fileStore) close() error { return errors.Join(s.cached.Close(), s.direct.Close()) }

func (s *fileStore) read(into []byte, offset int64) error {
	_, err := s.direct.ReadAt(into, offset)
	return err
}

func (s *fileStore) write(data []byte, offset int64, isDurable bool) error {
	flags := 0
	if isDurable {
		flags = unix.RWF_DSYNC
	}
	n, err := unix.Pwritev2(int(s.cached.Fd()), [][]byte{data}, offset, flags)
	if err == nil && n < len(data) {
		return io.ErrShortWrite
	}
	return err
}

func (s *fileStore) writeZeroes(offset, length int64) error {
	return punchHole(s.cached, offset, length)
}

func punchHole(file *os.File, offset, length int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func (s *fileStore) discard(offset, length int64) error { return s.writeZeroes(offset, length) }

func (s *fileStore) flush() error { return s.cached.Sync() }
