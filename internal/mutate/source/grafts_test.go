package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func TestOnlyTheBodiesOfFunctionsAreGrafted(t *testing.T) {
	path, err := filepath.Abs("testdata/subject/clerk.go")
	require.NoError(t, err)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var grafts Grafts
	add := func(id int, old, replacement string) bool {
		require.Contains(t, string(text), old)
		return grafts.Add(id, map[string][]byte{path: []byte(strings.Replace(string(text), old, replacement, 1))})
	}
	assert.True(t, add(1, "c.calls++", "c.calls--"))
	assert.True(t, add(2, "now + pause", "now"), "the same function again")
	assert.True(t, add(3, "n & 0xff", "n"))
	assert.True(t, add(4, "uint64(c.last))", "0)"), "a function with no result")
	assert.False(t, add(5, "id uint64", "id uint32"), "a type")
	assert.False(t, add(5, "id = 7", "id = 8"), "a constant")
	assert.False(t, add(5, "close(n uint64)", "close(n uint32)"), "a signature")
	assert.False(t, add(5, "func low", "func high() {}\nfunc low"), "a new function")
	assert.False(t, add(5, "i > 4", "i > 5"), "a function that recovers")
	assert.False(t, add(5, "c.calls++", "c.calls)"), "bad syntax")
	assert.False(t, add(5, `"time"`, `time "other/time"`), "another package under an old name")
	assert.False(t, grafts.Add(5, map[string][]byte{path + ".new.go": text}), "a new file")

	files := grafts.Files(tool + "/toggle")
	assert.Equal(t, 5, len(files))
	assert.Contains(t, string(files[path]), "if toggle.Is(2) { return c.storeGraft2(id, status, now) }")
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Overlay: files}, "./testdata/subject")
	require.NoError(t, err)
	assert.Empty(t, loaded[0].Errors)
	assert.NotNil(t, loaded[0].Types.Scope().Lookup("lowGraft3"))
}
