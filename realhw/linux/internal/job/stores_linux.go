package job

import (
	"errors"
	"io"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawStore is a stretch of a block device that is open with O_DIRECT.
type rawStore struct {
	device *os.File
	start  int64
	// aio is a context of the kernel's asynchronous I/O.
	aio uintptr
}

func openRawStore(path string, start int64) (s *rawStore, err error) {
	s = &rawStore{start: start}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&s.aio)), 0); errno != 0 {
		return nil, os.NewSyscallError("io_setup", errno)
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
	const writeOpcode = 1
	// These are the kernel's struct iocb and struct io_event.
	request := &struct {
		data             uint64
		key, flags       uint32
		opcode, priority uint16
		file             uint32
		buffer           *byte
		length, offset   int64
		_                [2]uint64
	}{flags: unix.RWF_DSYNC, opcode: writeOpcode, file: uint32(s.device.Fd()), buffer: &data[0], length: int64(len(data)), offset: s.start + offset}
	var event struct{ data, request, result, _ int64 }
	defer runtime.KeepAlive(request)
	if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, s.aio, 1, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return os.NewSyscallError("io_submit", errno)
	}
	for {
		switch n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, s.aio, 1, 1, uintptr(unsafe.Pointer(&event)), 0, 0); {
		case errno == unix.EINTR || errno == 0 && n == 0:
		case errno != 0:
			return os.NewSyscallError("io_getevents", errno)
		case event.result < 0:
			return unix.Errno(-event.result)
		case event.result != int64(len(data)):
			return io.ErrShortWrite
		default:
			return nil
		}
	}
}

func (s *rawStore) writeZeroes(offset, length int64) error {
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
	return unix.Fallocate(int(s.cached.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func (s *fileStore) discard(offset, length int64) error { return s.writeZeroes(offset, length) }

func (s *fileStore) flush() error { return s.cached.Sync() }
