package job

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/sim/check"
)

// keptNames is how many files the folder holds once it is full.
const keptNames = 6

// names tests the file system's journal, as a program that replaces files safely relies on it. It adds
// numbered files to a folder by a write, a sync, a rename and a sync of the folder, and removes the oldest.
type names struct {
	folder string
	// Last is the number of the newest file.
	Last int
}

func contentOf(number int) []byte {
	data := make([]byte, 16+8*(number*617%2000))
	stamp{version: version(number)}.fill(data)
	return data
}

func nameOf(number int) string { return fmt.Sprintf("file-%04d", number) }

func (n *names) work(count int) error {
	for range count {
		n.Last++
		if n.Last > keptNames {
			if err := os.Remove(filepath.Join(n.folder, nameOf(n.Last-keptNames))); err != nil {
				return err
			}
		}
		if err := replaceFile(filepath.Join(n.folder, nameOf(n.Last)), contentOf(n.Last)); err != nil {
			return err
		}
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	temporary := path + ".new"
	return errors.Join(os.WriteFile(temporary, data, 0o666), syncPath(temporary), os.Rename(temporary, path), syncPath(filepath.Dir(path)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (n *names) verify(isAfterCut bool) error {
	err := n.compare()
	switch {
	case err != nil && isAfterCut:
		return finding{check.Durability, fmt.Errorf("after a power cut, %w", err)}
	case err != nil:
		return finding{CheckIntegrity, err}
	}
	return nil
}

func (n *names) compare() error {
	var want, got []string
	for number := max(1, n.Last-keptNames+1); number <= n.Last; number++ {
		want = append(want, nameOf(number))
		if data, err := os.ReadFile(filepath.Join(n.folder, nameOf(number))); err != nil {
			return fmt.Errorf("a file that was synced cannot be read: %w", err)
		} else if !bytes.Equal(data, contentOf(number)) {
			return fmt.Errorf("%s does not hold what was written and synced", nameOf(number))
		}
	}
	entries, err := os.ReadDir(n.folder)
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("a folder that was synced holds %q, and should hold %q", got, want)
	}
	return err
}

// busyWork keeps the journal at work, beside the folder.
func (n *names) busyWork() {
	for number := 0; ; number++ {
		_ = replaceFile(fmt.Sprint(n.folder, "-", number%3), contentOf(number)) // e2fsck judges it
	}
}
