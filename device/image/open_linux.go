package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/atomicfile"
)

// maxSizeBytes is the model's largest namespace, in the smallest blocks.
const maxSizeBytes = 512 << 48

// openFile opens and locks an image, having created it if it may.
func openFile(path string, config Config) (_ storage, sizeBytes int64, err error) {
	switch {
	case path == "":
		return nil, 0, errors.New("the path is empty")
	case strings.HasSuffix(path, "/"):
		return nil, 0, errors.New("that names a folder, and an image must be a regular file")
	case !slices.Contains([]int{512, 1024, 2048, 4096}, config.BlockBytes):
		return nil, 0, fmt.Errorf("a block cannot have %d bytes; it must have 512, 1024, 2048 or 4096", config.BlockBytes)
	case config.SizeBytes < 0 || config.SizeBytes%int64(config.BlockBytes) != 0:
		return nil, 0, fmt.Errorf("a size of %d bytes is not a positive number of whole %d-byte blocks", config.SizeBytes, config.BlockBytes)
	case config.SizeBytes > maxSizeBytes:
		return nil, 0, fmt.Errorf("a size of %d bytes is more than the %d that an image can have", config.SizeBytes, int64(maxSizeBytes))
	}
	// This looks before it opens, since opening a device can have effects.
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && config.SizeBytes == 0:
		return nil, 0, fmt.Errorf("%w; give a size to create it", fs.ErrNotExist)
	case errors.Is(err, fs.ErrNotExist):
		if err := create(atomicfile.Target(path), config.SizeBytes); err != nil {
			return nil, 0, fmt.Errorf("creating it with %d bytes: %w", config.SizeBytes, err)
		}
	case err != nil:
		return nil, 0, withoutPath(err)
	case !info.Mode().IsRegular():
		return nil, 0, fmt.Errorf("it is %s, and an image must be a regular file", kindOf(info.Mode()))
	}
	handle, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("opening it to read and write: %w", withoutPath(err))
	}
	f := &file{handle: handle, descriptor: int(handle.Fd())}
	if err := f.claim(config); err != nil {
		return nil, 0, errors.Join(err, f.close())
	}
	return f, f.sizeBytes, nil
}

// claim locks the open file, and checks that it will do.
func (f *file) claim(config Config) (err error) {
	if err := f.setLock(unix.F_WRLCK); err == unix.EAGAIN || err == unix.EACCES {
		return errors.New("it is in use: another server, QEMU or this program has it locked")
	} else if err != nil {
		return fmt.Errorf("locking it: %w", err)
	}
	switch f.sizeBytes, err = f.size(); {
	case err != nil:
		return fmt.Errorf("finding its size: %w", err)
	case f.sizeBytes == 0:
		return errors.New("it is empty, and a file that exists is never resized; remove it, and give a size to create it")
	case config.SizeBytes != 0 && f.sizeBytes != config.SizeBytes:
		return fmt.Errorf("it has %d bytes, not the %d asked for, and a file that exists is never resized", f.sizeBytes, config.SizeBytes)
	case f.sizeBytes%int64(config.BlockBytes) != 0:
		return fmt.Errorf("its %d bytes are not whole %d-byte blocks", f.sizeBytes, config.BlockBytes)
	}
	var system unix.Statfs_t
	f.isInMemory = unix.Fstatfs(f.descriptor, &system) == nil && system.Type == unix.TMPFS_MAGIC
	// Whoever made the file may not have made its name durable, such as an Open that was killed.
	if err := syncFolder(filepath.Dir(atomicfile.Target(f.handle.Name()))); err != nil {
		return fmt.Errorf("syncing its folder: %w", err)
	}
	return nil
}

// setLock covers every byte. Such a lock belongs to the open file, so it also keeps out this
// process, and it collides with the bytes that QEMU and its tools lock.
func (f *file) setLock(kind int16) error {
	return unix.FcntlFlock(uintptr(f.descriptor), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind})
}

// create gives the file its name only once it has its size, and never replaces a file that has appeared meanwhile.
func create(path string, sizeBytes int64) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".doorbell-")
	if err != nil {
		return fmt.Errorf("in %s: %w", filepath.Dir(path), withoutPath(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(draft.Truncate(sizeBytes), draft.Sync(), draft.Close()); err != nil {
		return withoutPath(err)
	}
	// Some file systems have no hard links, and others no such rename.
	err = unix.Renameat2(unix.AT_FDCWD, draft.Name(), unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if err == unix.EINVAL || err == unix.ENOSYS {
		err = unix.Link(draft.Name(), path)
	}
	if err == unix.EEXIST {
		return nil
	}
	return err
}

// syncFolder does nothing for a folder that the user may not list, or that its file system cannot sync.
func syncFolder(path string) error {
	err := atomicfile.SyncFolder(path)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode.IsDir():
		return "a folder"
	case mode&fs.ModeDevice != 0:
		return "a device"
	}
	return "a pipe or a socket"
}

// withoutPath is for a message that names the file already.
func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}
