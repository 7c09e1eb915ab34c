package source

import (
	"go/format"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func TestEachRuleMakesItsChangeAndNamesIt(t *testing.T) {
	mutants, err := Load(".", []Target{{Folder: "testdata/subject"}})
	require.NoError(t, err)
	byName := map[string]*Mutant{}
	for i, m := range mutants {
		require.Equal(t, i+1, m.ID)
		require.NotContains(t, byName, m.Name)
		byName[m.Name] = m
	}
	for name, want := range map[string]string{
		"never:n<0||c.full&&!force": "if false && (n < 0 || c.full && !force) {",
		"always:c.count>=n":         "return (true || (c.count >= n))",
		"omit:!force":               "c.full && (true || (!force))",
		"omit:n<0":                  "(false && (n < 0)) || c.full",
		"negate:c.full":             "(!(c.full)) && !force",
		"shift:n<0":                 "n <= 0 ||",
		"shift:c.count==c.limit":    "c.count == (c.limit + 1)",
		"shift:c.limit-1":           "(c.limit - 1 + 1)",
		"never:case=2":              "case (2 + 100):",
		"unclip:n":                  "min(c.limit-1, c.limit-1)",
		"drop:c.count++":            "if c.count == c.limit {",
		"drop:c.full=true":          "c.count, c.full = 0, c.full",
		"unlock:c.lock":             "if false {\n\t\tc.lock.Lock()\n\t\tdefer c.lock.Unlock()\n\t}",
	} {
		m := byName["subject.counter.add/"+name]
		require.NotNil(t, m, name)
		assert.NoError(t, m.Check(), name)
		text, err := format.Source(m.Text())
		require.NoError(t, err)
		assert.Contains(t, string(text), want, name)
	}
	assert.ErrorContains(t, byName["subject.counter.add/unclip:unusedOtherwise"].Check(), "not used")

	// The build of all mutants compiles, even with one among them that alone does not.
	file := mutants[0].File
	toggled := file.Toggled("github.com/doorbell/doorbell/internal/mutate/toggle")
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Overlay: map[string][]byte{file.Path: toggled}}, "./testdata/subject")
	require.NoError(t, err)
	assert.Empty(t, loaded[0].Errors)
	assert.Len(t, loaded[0].Imports, len(file.within.Imports)+1, "the toggled file is the one that was checked")
	assert.Equal(t, strings.Count(string(file.text), "\n"), strings.Count(string(toggled), "\n"), "lines keep their numbers")
}

func TestAMissingFileIsAnError(t *testing.T) {
	_, err := Load(".", []Target{{Folder: "testdata/subject", Files: []string{"gone.go"}}})
	assert.ErrorContains(t, err, "lacks one of [gone.go]")
}
