package regen

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// NextFolder names the next of the folders prefix-1, prefix-2 and so on, and the
// last of them that holds a blueprint, if any does. It makes nothing.
func NextFolder(prefix string) (next, previous string, err error) {
	entries, err := os.ReadDir(filepath.Dir(prefix))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	var last, lastBlueprint uint64
	for _, entry := range entries {
		digits, inSeries := strings.CutPrefix(entry.Name(), filepath.Base(prefix)+"-")
		number, err := strconv.ParseUint(digits, 10, 32)
		if !inSeries || err != nil {
			continue
		}
		last = max(last, number)
		folder := filepath.Join(filepath.Dir(prefix), entry.Name())
		if number > lastBlueprint && (exists(filepath.Join(folder, manifestFile)) || exists(filepath.Join(folder, blueprintFolder, manifestFile))) {
			lastBlueprint, previous = number, folder
		}
	}
	return fmt.Sprint(prefix, "-", last+1), previous, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
