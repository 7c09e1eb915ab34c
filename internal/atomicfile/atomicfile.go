// Package atomicfile replaces a file so that, whatever happens, it is the old one or the whole new one.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Write makes the file's folder if need be. It writes through a symbolic link,
// and straight into a device or a pipe.
func Write(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func replace(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	switch {
	case err != nil:
		old, err = nil, os.MkdirAll(filepath.Dir(path), 0o777)
	case old.Mode().IsRegular():
		path, err = filepath.EvalSymlinks(path)
	default:
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	if err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(path), ".doorbell-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // Some file systems have no modes.
	}
	// The sync comes before the rename, or a power cut could leave the name on an empty file.
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return nil
}
