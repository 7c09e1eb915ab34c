package commitlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Open returns the log at path, creating the file if need be. It holds an
// exclusive lock until Close or the end of the process; a second Open gets
// ErrLocked. Readers need no lock. Where there is no flock, Open returns
// errors.ErrUnsupported: lock the file by other means and use New.
func Open(path string, policy SyncPolicy) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("commit log: %w", err)
	}
	if err := claim(file); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), file.Close())
	}
	log := New(file, policy)
	log.opened = file
	return log, nil
}

func claim(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%w: not a regular file", ErrNotLog)
	}
	if err := lock(file); err != nil {
		return err
	}
	return syncFolder(file.Name())
}

// syncFolder makes the file's name durable. It runs for an old file too, whose
// creator may have died before it got this far.
func syncFolder(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
