package source

import (
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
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
	const toggle = "github.com/doorbell/doorbell/internal/mutate/toggle"
	files := token.NewFileSet()
	toggled, err := parser.ParseFile(files, "toggled.go", mutants[0].File.Toggled(toggle), 0)
	require.NoError(t, err)
	_, err = (&types.Config{Importer: testenv.Importer(files)}).Check("subject", files, []*ast.File{toggled}, nil)
	assert.NoError(t, err)
	assert.Equal(t, strings.Count(string(mutants[0].File.text), "\n"), strings.Count(string(mutants[0].File.Toggled(toggle)), "\n"), "lines keep their numbers")
}

func TestAMissingFileIsAnError(t *testing.T) {
	_, err := Load(".", []Target{{Folder: "testdata/subject", Files: []string{"gone.go"}}})
	assert.ErrorContains(t, err, "lacks one of [gone.go]")
}
