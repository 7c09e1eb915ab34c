package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// ErrLocked says that another caller of [Lock] has the file.
var ErrLocked = errors.New("the file is in use")

// Lock claims a path, under any name that leads to it, until release or the end of the process.
// [Write] swaps the file for another, so the lock is on a hidden file beside it.
func Lock(path string) (release func(), err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return func() {}, nil // it is never replaced
	}
	folder, name := filepath.Split(Target(path))
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	for path = filepath.Join(folder, "."+name+".lock"); ; {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, err
		}
		held, err := file.Stat()
		if err = errors.Join(err, tryLock(file)); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			// A lock file that stays behind does no harm.
			return func() { _, _ = os.Remove(path), file.Close() }, nil
		}
		_ = file.Close() // its last holder removed it after we had opened it
	}
}
