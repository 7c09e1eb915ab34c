package scenario

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Extension ends the name of a scenario file.
const Extension = ".scenario"

// ReadFile parses the scenario in a file.
func ReadFile(path string) (*Scenario, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return readAndClose(file, path)
}

func readAndClose(file io.ReadCloser, name string) (*Scenario, error) {
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(name, data)
}

// ReadFS parses every scenario file in a tree, in the order of their paths, and
// names each as if the tree were at root. Hidden files and folders are passed
// over. A tree with no scenario is an error.
func ReadFS(tree fs.FS, root string) (scripts []*Scenario, err error) {
	err = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || !strings.EqualFold(filepath.Ext(path), Extension) {
			return nil
		}
		file, err := tree.Open(path)
		if err != nil {
			return err
		}
		script, err := readAndClose(file, filepath.Join(root, filepath.FromSlash(path)))
		scripts = append(scripts, script)
		return err
	})
	if _, inTree := err.(*fs.PathError); inTree {
		return nil, fmt.Errorf("in %s: %w", root, err)
	}
	if err != nil {
		return nil, err
	}
	if len(scripts) == 0 {
		return nil, fmt.Errorf("%s holds no file named *%s", root, Extension)
	}
	return scripts, nil
}
