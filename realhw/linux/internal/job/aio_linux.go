package job

import (
	"io"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// aioContext is one of the kernel's asynchronous I/O.
type aioContext uintptr

// aioRequest is the kernel's struct iocb.
type aioRequest struct {
	index          uint64
	_, flags       uint32
	opcode, _      uint16
	file           uint32
	buffer         *byte
	length, offset int64
	_              [2]uint64
}

func newAIOContext(depth int) (c aioContext, err error) {
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, uintptr(depth), uintptr(unsafe.Pointer(&c)), 0); errno != 0 {
		return 0, os.NewSyscallError("io_setup", errno)
	}
	return c, nil
}

func newAIOWrite(file *os.File, data []byte, offset int64, flags uint32) *aioRequest {
	const write = 1
	return &aioRequest{flags: flags, opcode: write, file: uint32(file.Fd()), buffer: &data[0], length: int64(len(data)), offset: offset}
}

// submit starts the requests at once. Only await may follow.
func (c aioContext) submit(requests ...*aioRequest) error {
	for i, request := range requests {
		request.index = uint64(i)
	}
	for rest := requests; len(rest) > 0; {
		n, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, uintptr(c), uintptr(len(rest)), uintptr(unsafe.Pointer(&rest[0])))
		if errno != 0 {
			return os.NewSyscallError("io_submit", errno)
		}
		rest = rest[n:]
	}
	return nil
}

// await returns the error of each request.
func (c aioContext) await(requests ...*aioRequest) ([]error, error) {
	defer runtime.KeepAlive(requests)
	errs := make([]error, len(requests))
	for left := len(requests); left > 0; {
		var event struct{ index, request, result, _ int64 }
		switch n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, uintptr(c), 1, 1, uintptr(unsafe.Pointer(&event)), 0, 0); {
		case errno == unix.EINTR || errno == 0 && n == 0:
			continue
		case errno != 0:
			return nil, os.NewSyscallError("io_getevents", errno)
		case event.result < 0:
			errs[event.index] = unix.Errno(-event.result)
		case event.result != requests[event.index].length:
			errs[event.index] = io.ErrShortWrite
		}
		left--
	}
	return errs, nil
}
