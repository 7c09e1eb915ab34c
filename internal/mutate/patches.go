package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/folder"
)

const (
	plantedFolder  = "internal/mutate/testdata/planted"
	patchExtension = ".patch"
)

// plantable are the folders of the trusted base. A patch to the simulator would prove nothing by being caught.
var plantable = []string{
	"mediator", "mediator/commitlog", "mediator/driver", "device", "device/adapter", "device/nvme",
	"spec", "spec/internal/syntax", "spec/internal/envelope",
}

// bug is a planted bug: a file with some prose and then a git diff.
type bug struct {
	// name is the file's folder and its name without the extension, such as round1/short-id.
	name string
	path string
}

func bugAt(path string) bug {
	return bug{filepath.Base(filepath.Dir(path)) + "/" + strings.TrimSuffix(filepath.Base(path), patchExtension), path}
}

// bugsUnder lists the patches in a folder and below it, or the one patch that the path names.
func bugsUnder(path string) (bugs []bug, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, patchExtension) {
		return []bug{bugAt(path)}, nil
	}
	files, err := folder.Files(os.DirFS(path), patchExtension)
	for _, file := range files {
		if strings.HasSuffix(file, patchExtension) {
			bugs = append(bugs, bugAt(filepath.Join(path, file)))
		}
	}
	return bugs, err
}

// chooseBugs returns the bugs that the arguments name: by round, by name, by both, or by a path.
// No argument stands for all that are kept.
func chooseBugs(kept []bug, arguments []string) (chosen []bug, err error) {
	if len(arguments) == 0 {
		if len(kept) == 0 {
			return nil, fmt.Errorf("there is no patch in %s", plantedFolder)
		}
		return kept, nil
	}
	for _, argument := range arguments {
		named := slices.DeleteFunc(slices.Clone(kept), func(b bug) bool {
			return !slices.Contains([]string{b.name, path.Dir(b.name), path.Base(b.name)}, argument)
		})
		if _, missing := os.Stat(argument); len(named) == 0 && missing == nil {
			if named, err = bugsUnder(argument); err != nil {
				return nil, err
			}
		}
		if len(named) == 0 {
			return nil, fmt.Errorf("%s is no round or bug in %s, and no folder of patches", argument, plantedFolder)
		}
		chosen = append(chosen, named...)
	}
	return chosen, nil
}

// apply returns the new text of each file that the patch changes, by its path under root. It
// patches copies of them, and leaves the checkout as it is.
func (b bug) apply(root string) (files map[string][]byte, err error) {
	copies, err := os.MkdirTemp("", "doorbell-patch-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(copies)
	// With a --git-dir that is none, git does not look for a repository above the copies.
	gitApply := func(arguments ...string) (string, error) {
		return command(copies, "git", slices.Concat([]string{"--git-dir=none", "apply"}, arguments, []string{b.path})...)
	}
	counts, err := gitApply("--numstat", "-z")
	if err != nil {
		return nil, fmt.Errorf("it is no patch: %w", err)
	}
	var names []string
	for line := range strings.SplitSeq(strings.TrimSuffix(counts, "\x00"), "\x00") {
		name := line[strings.LastIndexByte(line, '\t')+1:]
		if !slices.Contains(plantable, path.Dir(name)) {
			return nil, fmt.Errorf("it changes %s, which is not trusted code", name)
		}
		// A file that is missing may be one that the patch adds. If not, git says so.
		if err := copyFile(filepath.Join(root, name), filepath.Join(copies, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		names = append(names, name)
	}
	if _, err := gitApply(); err != nil {
		return nil, fmt.Errorf("it does not apply: %w", err)
	}
	files = map[string][]byte{}
	for _, name := range names {
		if files[filepath.Join(root, name)], err = os.ReadFile(filepath.Join(copies, name)); err != nil {
			return nil, fmt.Errorf("a patch may change and add files, but not remove one: %w", err)
		}
	}
	return files, nil
}

func copyFile(from, to string) error {
	text, err := os.ReadFile(from)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o755)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(to, text, 0o644)
}
