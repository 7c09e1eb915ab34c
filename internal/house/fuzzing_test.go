package house

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualListsEveryFuzzTarget(t *testing.T) {
	tree := os.DirFS("../..")
	manual, err := fs.ReadFile(tree, "docs/fuzzing.md")
	require.NoError(t, err)
	var listed, declared []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (`Fuzz.+?) \\|").FindAllStringSubmatch(string(manual), -1) {
		for target := range strings.SplitSeq(row[2], ", ") {
			listed = append(listed, path.Join(row[1], strings.Trim(target, "`")))
		}
	}
	declaration := regexp.MustCompile(`(?m)^func (Fuzz\w+)\(`)
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared = append(declared, path.Join(path.Dir(name), string(match[1])))
		}
		return err
	}))
	require.NotEmpty(t, declared)
	assert.ElementsMatch(t, declared, listed)
}
