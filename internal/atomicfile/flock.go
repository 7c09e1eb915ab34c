//go:build unix && !aix && !solaris

package atomicfile

import (
	"os"
	"syscall"
)

// tryLock succeeds on a file system that has no locks, as some cluster file systems do not.
// Refusing to run there would protect nothing.
func tryLock(file *os.File) error {
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		return ErrLocked
	}
	return nil
}
