package commitlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Directory is where a Folder keeps its segments. A Storage that it returns
// is closed after use, if it is an io.Closer.
type Directory interface {
	// List returns the size of each file, by its name.
	List() (map[string]int64, error)
	// Create makes an empty file, where there was none of that name.
	Create(name string) (Storage, error)
	// Open fails with fs.ErrNotExist if there is no such file.
	Open(name string) (Storage, error)
	Remove(name string) error
	// Sync makes the creations and removals so far durable.
	Sync() error
}

// closeStorage closes and forgets a Storage from a Directory, if there is one.
func closeStorage(storage *Storage) error {
	closer, ok := (*storage).(io.Closer)
	*storage = nil
	if !ok {
		return nil
	}
	return closer.Close()
}

// OpenFolder returns the log in the folder at path, creating the folder if need
// be. It holds an exclusive lock, as Open does. It refuses a MaxBytes that some
// sequence of a mediator's records could force it to pass.
func OpenFolder(path string, config FolderConfig) (*Folder, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("commit log: %w", err)
	}
	directory, err := claimFolder(path)
	if err != nil {
		return nil, fmt.Errorf("commit log %s: %w", path, err)
	}
	log := NewFolder(directory, config)
	log.opened = directory.locked
	return log, nil
}

func claimFolder(path string) (osDirectory, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return osDirectory{}, fmt.Errorf("not a folder: to go on from a version 1 log, move it into a new folder under the name %s", segmentName(0))
	}
	path, err := filepath.Abs(path)
	if err == nil {
		err = makeFolder(path)
	}
	if err != nil {
		return osDirectory{}, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return osDirectory{}, err
	}
	if err := lock(folder); err != nil {
		return osDirectory{}, errors.Join(err, folder.Close())
	}
	return osDirectory{path, folder}, nil
}

// makeFolder is os.MkdirAll, but durable.
func makeFolder(path string) error {
	if _, err := os.Lstat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		if err := makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(path)
}

// osDirectory is a folder of the operating system.
type osDirectory struct {
	path string
	// locked is the folder itself, or nil for one that is only to be read.
	locked *os.File
}

func (d osDirectory) List() (map[string]int64, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64)
	for _, entry := range entries {
		switch info, err := entry.Info(); {
		case err == nil:
			sizes[entry.Name()] = info.Size()
		case errors.Is(err, fs.ErrNotExist):
			sizes[entry.Name()] = 0 // A running mediator has just deleted it.
		default:
			return nil, err
		}
	}
	return sizes, nil
}

func (d osDirectory) Create(name string) (Storage, error) {
	return d.open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

func (d osDirectory) Open(name string) (Storage, error) {
	if info, err := os.Stat(filepath.Join(d.path, name)); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: not a regular file", ErrNotLog)
	}
	if d.locked == nil {
		return d.open(name, os.O_RDONLY)
	}
	return d.open(name, os.O_RDWR)
}

func (d osDirectory) open(name string, flags int) (Storage, error) {
	file, err := os.OpenFile(filepath.Join(d.path, name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	// A version 1 log may have been moved here while its mediator still runs.
	if d.locked != nil && name == segmentName(0) {
		if err := lock(file); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return segmentFile{file}, nil
}

func (d osDirectory) Remove(name string) error { return os.Remove(filepath.Join(d.path, name)) }

func (d osDirectory) Sync() error { return d.locked.Sync() }

// segmentFile has a cheaper Sync, where the system has one.
type segmentFile struct{ *os.File }
