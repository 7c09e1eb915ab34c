// Package atomicfile replaces a file atomically: after a crash or a power cut, it is either the
// old file or the whole new one. [Lock] keeps two processes from working on the same file.
package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const draftPrefix = ".doorbell-"

// Write makes the file's folder if need be. It writes through a symbolic link,
// and straight into a device or a pipe.
func Write(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// WriteFile is [Write] for data that is at hand.
func WriteFile(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// RemoveDrafts removes what killed callers of [Write] left in a folder, as far as it can.
// A draft under that age may still be in use, and stays.
func RemoveDrafts(folder string, age time.Duration) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), draftPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// Target returns the absolute path, with no link in it, of the file that [Write] would make or replace.
func Target(path string) string {
	const mostLinks = 255
	rest := ""
	for links := 0; links < mostLinks; {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			if !filepath.IsAbs(resolved) {
				here, _ := os.Getwd()
				here, _ = filepath.EvalSymlinks(here)
				resolved = filepath.Join(here, resolved)
			}
			return filepath.Join(resolved, rest)
		}
		// Split does not clean the path, which would change the meaning of .. after a link.
		folder, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
		if to, err := os.Readlink(path); err != nil && path == "." {
			break
		} else if err != nil {
			path, rest = cmp.Or(folder, "."), filepath.Join(name, rest)
		} else if links++; filepath.IsAbs(to) {
			path = to
		} else {
			path = folder + to
		}
	}
	return filepath.Join(path, rest)
}

func replace(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	path = Target(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(path), draftPrefix+rand.Text())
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

// SyncFolder makes the names in a folder survive a power cut.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
