// Package folder lists the files below a folder, in the same way for every command that takes one.
package folder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Files returns the paths of the regular files in a tree, in order. It skips hidden files and
// folders. It follows links, and enters a folder once however many lead to it. A broken link is an
// error, since the files that it led to would silently go untested, unless its name has an
// extension other than the wanted one.
func Files(tree fs.FS, extension string) ([]string, error) {
	w := walk{tree: tree, extension: extension}
	err := w.visit(".")
	return w.files, err
}

type walk struct {
	tree      fs.FS
	extension string
	entered   []fs.FileInfo
	files     []string
}

func (w *walk) visit(name string) error {
	info, err := fs.Stat(w.tree, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && path.Ext(name) != "" && name != "." && !strings.EqualFold(path.Ext(name), w.extension):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		w.files = append(w.files, name)
		return nil
	case !info.IsDir(), slices.ContainsFunc(w.entered, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		return nil
	}
	w.entered = append(w.entered, info)
	entries, err := fs.ReadDir(w.tree, name)
	for i := 0; i < len(entries) && err == nil; i++ {
		if !strings.HasPrefix(entries[i].Name(), ".") {
			err = w.visit(path.Join(name, entries[i].Name()))
		}
	}
	return err
}
