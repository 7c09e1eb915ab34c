package regen

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	textdiff "github.com/rogpeppe/go-internal/diff"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
)

// CodeChange is how a round's source differs from that of the driver that was carried forward.
type CodeChange struct {
	// Path is a file with the unified diff, and Diff its text.
	Path    string   `json:"path"`
	Diff    string   `json:"diff"`
	Files   []string `json:"files"`
	Modules []string `json:"modules"`
	Added   int      `json:"lines_added"`
	Removed int      `json:"lines_removed"`
}

const (
	diffFile = "changes.diff"
	// A larger file is only named in a diff, as a binary one is.
	maxDiffedBytes = 1 << 20
	maxDiffBytes   = 8 << 20
)

// saveCodeChange does nothing if no driver was carried forward.
func (l *loop) saveCodeChange(r *Round, files filetree.Files) error {
	if l.carried() == nil {
		return nil
	}
	before, after := sourceOf(l.carried()), sourceOf(files)
	change := &CodeChange{
		Path: filepath.Join(r.Folder, diffFile), Files: append([]string{}, filetree.Differing(before, after)...),
		Modules: l.modules().named().Touched(before, after),
	}
	var diff bytes.Buffer
	for _, name := range change.Files {
		if !isText(before[name]) || !isText(after[name]) || diff.Len() > maxDiffBytes {
			fmt.Fprintf(&diff, "Files %s and %s differ\n", diffName("a/", name, before), diffName("b/", name, after))
			continue
		}
		unified := textdiff.Diff(diffName("a/", name, before), before[name], diffName("b/", name, after), after[name])
		_, hunks, _ := bytes.Cut(unified, []byte("\n@@"))
		change.Added, change.Removed = change.Added+bytes.Count(hunks, []byte("\n+")), change.Removed+bytes.Count(hunks, []byte("\n-"))
		diff.Write(unified)
	}
	change.Diff, r.Change = diff.String(), change
	return filetree.Files{diffFile: diff.Bytes()}.Write(r.Folder)
}

func isText(content []byte) bool {
	return len(content) <= maxDiffedBytes && utf8.Valid(content) && !slices.Contains(content, 0)
}

// diffName quotes a name that could pass for more than one, as patch expects.
func diffName(side, name string, files filetree.Files) string {
	if _, found := files[name]; !found {
		return "/dev/null"
	} else if quoted := fmt.Sprintf("%+q", side+name); quoted != `"`+side+name+`"` || strings.Contains(name, " ") {
		return quoted
	}
	return side + name
}

func (c *CodeChange) summary() string {
	if len(c.Files) == 0 {
		return "no source file"
	}
	text := fmt.Sprintf("%s, with %s added and %d removed", words.Plural(uint64(len(c.Files)), "file"), words.Plural(uint64(c.Added), "line"), c.Removed)
	if len(c.Modules) > 0 {
		text += ", in " + strings.Join(c.Modules, ", ")
	}
	return text
}

func (c *CodeChange) writeDiff(out io.Writer) {
	const maxShownLines = 200
	lines := words.Quoted(c.Diff)
	for _, line := range lines[:min(len(lines), maxShownLines)] {
		fmt.Fprintln(out, " ", words.Inert(line))
	}
	if len(lines) > maxShownLines {
		fmt.Fprintf(out, "  (%s more)\n", words.Plural(uint64(len(lines)-maxShownLines), "line"))
	}
}
