// Package tracedir tells the traces of the latest run on hardware from those that earlier runs left in its output folder.
//
// An earlier trace may be the only evidence of a failure, so it is not deleted. Instead each run
// keeps an index in the folder, with the traces that it saved, those that it found, and its verdict.
package tracedir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/folder"
	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/words"
)

const (
	// IndexName is the index's name in an output folder.
	IndexName = "traces.index"

	indexFormat, indexVersion = "doorbell-traces", 1
	extension                 = ".trace"
	// maxDepth is how far below an output folder the rig's traces are.
	maxDepth = 2
)

// index has paths from its own folder, with slashes.
type index struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Verdict is empty until the run has ended.
	Verdict string   `json:"verdict"`
	Saved   []string `json:"saved"`
	Earlier []string `json:"earlier"`
}

// Run is one run's use of an output folder. The nil Run has none.
type Run struct {
	dir   string
	found map[string]fs.FileInfo
	// replaced is the index that was there, or nil.
	replaced []byte
}

// Begin notes the traces that are there as earlier ones. With no folder it does nothing.
func Begin(dir string) (*Run, error) {
	if dir == "" {
		return nil, nil
	}
	replaced, _ := os.ReadFile(filepath.Join(dir, IndexName))
	r := &Run{dir, tracesOfRuns(dir), replaced}
	return r, r.End("")
}

// Withdraw leaves the index as [Begin] found it, for a run that turns out to be refused.
func (r *Run) Withdraw() error {
	switch {
	case r == nil:
		return nil
	case r.replaced == nil:
		return os.Remove(filepath.Join(r.dir, IndexName))
	}
	return atomicfile.WriteFile(filepath.Join(r.dir, IndexName), r.replaced)
}

// End records the verdict, and the traces that were saved since [Begin].
func (r *Run) End(verdict string) error {
	if r == nil {
		return nil
	}
	written := index{indexFormat, indexVersion, verdict, []string{}, []string{}}
	for name, now := range tracesOfRuns(r.dir) {
		// A trace is replaced atomically, which makes it another file.
		if before, was := r.found[name]; was && os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) {
			written.Earlier = append(written.Earlier, name)
		} else {
			written.Saved = append(written.Saved, name)
		}
	}
	slices.Sort(written.Saved)
	slices.Sort(written.Earlier)
	return atomicfile.Write(filepath.Join(r.dir, IndexName), func(w io.Writer) error { return words.WriteJSON(w, written) })
}

// tracesOfRuns looks only where runs put traces, since the folder may hold anything else. It leaves out a folder with an index of its own.
func tracesOfRuns(dir string) map[string]fs.FileInfo {
	tree, found := os.DirFS(dir), map[string]fs.FileInfo{}
	// Only a bad pattern is an error.
	ofDrive, _ := fs.Glob(tree, "traces/*"+extension)
	ofRig, _ := fs.Glob(tree, "*/traces/*"+extension)
	ofRig = slices.DeleteFunc(ofRig, func(name string) bool {
		_, err := fs.Stat(tree, path.Join(name, "../..", IndexName))
		return err == nil || strings.HasPrefix(name, ".")
	})
	for _, name := range append(ofDrive, ofRig...) {
		if info, err := fs.Stat(tree, name); err == nil {
			found[name] = info
		}
	}
	return found
}

// Listing is what there is to check in a folder.
type Listing struct {
	// Traces are paths. Earlier counts those that are left out.
	Traces  []string
	Earlier int
	// Doubts say why the folder cannot pass, even if each of its traces does.
	Doubts []string
}

// List finds the traces below a folder, which may be an output folder, a part of one, or one that holds several.
// A trace that no index knows is listed. A folder with neither a trace nor an index is an error.
func List(dir string) (Listing, error) {
	names, err := folder.Files(os.DirFS(dir), extension)
	if err != nil {
		return Listing{}, fmt.Errorf("in %s: %w", dir, err)
	}
	l := lister{dir: dir, present: map[string]bool{}, earlier: map[string]bool{}}
	for _, name := range names {
		l.present[name] = true
	}
	for _, name := range names {
		if path.Base(name) == IndexName {
			err = cmp.Or(err, l.readIndexBelow(path.Dir(name)))
		}
	}
	if !l.present[IndexName] {
		err = cmp.Or(err, l.readIndexAbove())
	}
	for _, name := range names {
		if l.earlier[name] {
			l.Earlier++
		} else if strings.EqualFold(path.Ext(name), extension) {
			l.Traces = append(l.Traces, l.pathOf(name))
		}
	}
	switch {
	case err != nil || len(l.Traces) > 0:
	case l.hasIndex:
		l.Doubts = append(l.Doubts, fmt.Sprintf("the latest run left no trace in %s; only scenarios and seeds leave them", dir))
	default:
		err = fmt.Errorf("there is no %s file in %s; give the folder that hw run or hw vm wrote", extension, dir)
	}
	return l.Listing, err
}

// lister keeps files by their paths from dir, with slashes.
type lister struct {
	Listing
	dir              string
	present, earlier map[string]bool
	hasIndex         bool
}

func (l *lister) pathOf(name string) string { return filepath.Join(l.dir, filepath.FromSlash(name)) }

// readIndexBelow is for a whole output folder, so the run's verdict counts.
func (l *lister) readIndexBelow(below string) error {
	found, err := readIndex(l.pathOf(path.Join(below, IndexName)))
	if err != nil {
		return err
	}
	l.apply(found, func(name string) (string, bool) { return path.Join(below, name), true })
	switch found.Verdict {
	case "pass":
	case "":
		l.Doubts = append(l.Doubts, fmt.Sprintf("the run that wrote %s did not finish", l.pathOf(below)))
	default:
		l.Doubts = append(l.Doubts, fmt.Sprintf("the run that wrote %s ended as %q, for a reason that its report gives and no trace shows", l.pathOf(below), found.Verdict))
	}
	return nil
}

// readIndexAbove is for a part of an output folder, such as one drive's.
func (l *lister) readIndexAbove() error {
	above, prefix := atomicfile.Target(l.dir), ""
	for range maxDepth {
		above, prefix = filepath.Dir(above), filepath.Base(above)+"/"+prefix
		found, err := readIndex(filepath.Join(above, IndexName))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		l.apply(found, func(name string) (string, bool) { return strings.CutPrefix(name, prefix) })
		return err
	}
	return nil
}

// apply takes a function that turns the index's paths into ours, and reports whether each is in our folder.
func (l *lister) apply(found index, ours func(string) (string, bool)) {
	l.hasIndex = true
	for _, name := range found.Earlier {
		if name, isOurs := ours(name); isOurs {
			l.earlier[name] = true
		}
	}
	var missing []string
	for _, name := range found.Saved {
		if name, isOurs := ours(name); isOurs && !l.present[name] {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		l.Doubts = append(l.Doubts, fmt.Sprintf("the folder lacks %s that the run saved, such as %s", words.Plural(uint64(len(missing)), "trace"), l.pathOf(missing[0])))
	}
}

func readIndex(path string) (found index, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return found, err
	}
	text, err := plaintext.Decode(data)
	if err == nil {
		err = json.Unmarshal([]byte(text), &found)
	}
	if err == nil && (found.Format != indexFormat || found.Version != indexVersion) {
		err = fmt.Errorf("it is not version %d of the format %s", indexVersion, indexFormat)
	}
	if err != nil {
		return index{}, fmt.Errorf("%s: %w; remove it to check every trace in the folder", path, err)
	}
	return found, nil
}
