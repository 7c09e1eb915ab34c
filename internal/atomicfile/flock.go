//go:build unix && !aix && !solaris

package atomicfile

import (
	"os"
	"syscall"
)

// tryLock lets a file system with no locks go without, as some of a cluster's do: refusing it would protect nothing.
func tryLock(file *os.File) error {
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		return ErrLocked
	}
	return nil
}
