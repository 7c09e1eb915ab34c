package commitlog

import (
	"os"
	"syscall"
)

// Sync leaves out the file's times, so that a write over zeros needs no commit of the file system's journal.
func (f segmentFile) Sync() error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); err != syscall.EINTR {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
