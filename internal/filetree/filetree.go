// Package filetree reads and writes the files of a folder whose contents may be hostile, such as a
// driver's source or a generator's output.
//
// Reading takes only regular files, follows no link, never blocks on a pipe, and is bounded in
// size. Writing replaces nothing. The confinement's build step and sim/regen use it.
package filetree

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// The limits of [Collect].
const (
	MaxEntries = 2000
	MaxBytes   = 256 << 20
	maxDepth   = 8
)

// Read returns the content of a regular file. It refuses a link in the file's place, and any path
// that leads out of the root.
func Read(root *os.Root, name string, limitBytes int64) ([]byte, error) {
	file, seen, err := open(root, name, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if seen.Size() > limitBytes {
		return nil, fmt.Errorf("%q is %w: there is room for %d bytes", name, ErrTooLarge, limitBytes)
	}
	return io.ReadAll(io.LimitReader(file, seen.Size()))
}

// ErrTooLarge is wrapped by the error for a file or a folder that is over the caller's limit.
var ErrTooLarge = errors.New("too large")

// List returns a folder's entries, sorted by name. It refuses a link in the folder's place.
func List(root *os.Root, folder string, limit int) ([]fs.DirEntry, error) {
	listing, _, err := open(root, folder, fs.ModeDir)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	entries, err := listing.ReadDir(limit + 1)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if len(entries) > limit {
		return nil, ErrTooLarge
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

var errWrongType = errors.New("is a link, or otherwise not the kind of file expected")

// open opens a file of the wanted type. It checks again afterwards, since a link or a pipe may
// have been put in its place.
func open(root *os.Root, name string, want fs.FileMode) (*os.File, fs.FileInfo, error) {
	seen, err := root.Lstat(name)
	if err != nil {
		return nil, nil, err
	}
	if seen.Mode().Type() != want {
		return nil, nil, fmt.Errorf("%q %w", name, errWrongType)
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(seen, opened) {
		file.Close()
		return nil, nil, fmt.Errorf("%q was replaced while it was read", name)
	}
	return file, seen, nil
}

// Files maps paths, with slashes, to contents.
type Files map[string][]byte

// Differing returns, in order, the paths whose contents differ, or that only one side has.
func Differing(before, after Files) []string {
	either := Files{}
	maps.Copy(either, before)
	maps.Copy(either, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool {
		old, wasThere := before[name]
		now, isThere := after[name]
		return wasThere && isThere && bytes.Equal(old, now)
	})
}

// Collect returns the regular files below a folder, except hidden ones. It names all other entries
// in leftOut. An error means that the folder's contents are unacceptable.
func Collect(root *os.Root, folder string) (files Files, leftOut []string, err error) {
	c := collector{root: root, folder: folder, files: Files{}, roomEntries: MaxEntries, roomBytes: MaxBytes}
	err = c.walk(".")
	return c.files, c.leftOut, err
}

type collector struct {
	root        *os.Root
	folder      string
	files       Files
	leftOut     []string
	roomEntries int
	roomBytes   int64
}

func (c *collector) walk(below string) error {
	entries, err := List(c.root, path.Join(c.folder, below), c.roomEntries)
	if err == ErrTooLarge {
		return fmt.Errorf("%q has more than %d files and folders", c.folder, MaxEntries)
	} else if err != nil {
		return err
	}
	c.roomEntries -= len(entries)
	for _, entry := range entries {
		switch name := path.Join(below, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
			// A .git or an .envrc could act on whoever looks at the round.
		case entry.IsDir() && strings.Count(name, "/") < maxDepth:
			err = c.walk(name)
		case entry.Type().IsRegular():
			var content []byte
			if content, err = Read(c.root, path.Join(c.folder, name), c.roomBytes); err == nil {
				c.files[name], c.roomBytes = content, c.roomBytes-int64(len(content))
			}
		default:
			c.leftOut = append(c.leftOut, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Write makes the files below a folder, none of them executable. It overwrites nothing.
func (files Files) Write(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if err := create(root, name, content); err != nil {
			return fmt.Errorf("writing into %s: %w", folder, err)
		}
	}
	return nil
}

func create(root *os.Root, name string, content []byte) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if _, err := root.Lstat(name); err == nil {
		return &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	}
	// The file appears whole or not at all.
	draft := path.Join(path.Dir(name), ".doorbell-"+rand.Text())
	if err := root.WriteFile(draft, content, 0o666); err != nil {
		return errors.Join(err, root.Remove(draft))
	}
	return root.Rename(draft, name)
}

// Remove deletes a folder, even if parts of it were made read-only.
func Remove(folder string) error {
	if os.RemoveAll(folder) == nil {
		return nil
	}
	_ = filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // The second removal says what still stands in the way.
		}
		return nil
	})
	return os.RemoveAll(folder)
}
