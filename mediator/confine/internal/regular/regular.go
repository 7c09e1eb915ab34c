// Package regular reads a driver's module or executable, which may be hostile. It takes only a
// regular file of bounded size, and never blocks on a pipe.
package regular

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// MaxImageBytes bounds a module or an executable.
const MaxImageBytes = 128 << 20

// ErrTooLarge is a file past the reader's limit.
var ErrTooLarge = errors.New("too large")

// Read returns the content of a regular file, or of the one that a link leads to.
func Read(path string, limitBytes int64) ([]byte, error) {
	seen, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !seen.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	// Without O_NONBLOCK, a named pipe put there meanwhile would hold us for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !os.SameFile(seen, opened) || !opened.Mode().IsRegular():
		return nil, fmt.Errorf("%s was replaced while it was read", path)
	case opened.Size() > limitBytes:
		return nil, fmt.Errorf("%s is %w: it has %d bytes, and the limit is %d", path, ErrTooLarge, opened.Size(), limitBytes)
	}
	content := make([]byte, opened.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return content, nil
}
