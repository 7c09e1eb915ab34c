package scenario

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/internal/folder"
)

// Extension ends the name of a scenario file.
const Extension = ".scenario"

// ReadFile parses the scenario in a file.
func ReadFile(path string) (*Scenario, error) {
	return readAndParse(os.Open, path, path, MaxFileBytes, Parse)
}

// ReadFS parses every scenario file in a tree, in the order of their paths, and
// names each as if the tree were at root. Hidden files and folders are
// skipped, and links are followed. A tree with no scenario is an error.
func ReadFS(tree fs.FS, root string) (scripts []*Scenario, err error) {
	paths, err := folder.Files(tree, Extension)
	for i := 0; i < len(paths) && err == nil; i++ {
		if strings.EqualFold(filepath.Ext(paths[i]), Extension) {
			var script *Scenario
			script, err = readAndParse(tree.Open, paths[i], filepath.Join(root, filepath.FromSlash(paths[i])), MaxFileBytes, Parse)
			scripts = append(scripts, script)
		}
	}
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
