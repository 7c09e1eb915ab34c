// Package folder lists the files below a folder, as every command that is given one does.
package folder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Files returns the paths of the regular files in a tree, in order. It passes over hidden
// files and folders. It follows links, and enters a folder once however many lead to it.
// A link to nothing is an error, since what it once led to would go untested in silence,
// unless its name has another extension than the one that is wanted.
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
