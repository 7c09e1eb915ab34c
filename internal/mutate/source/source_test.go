package source

import (
	"bytes"
	"go/format"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const tool = "github.com/doorbell/doorbell/internal/mutate"

func loadSubject(t *testing.T) []*Mutant {
	mutants, err := Load(".", []Target{{Folder: "testdata/subject"}})
	require.NoError(t, err)
	return mutants
}

func TestEachRuleMakesItsChangeAndNamesIt(t *testing.T) {
	mutants := loadSubject(t)
	byName := map[string]*Mutant{}
	for i, m := range mutants {
		require.Equal(t, i+1, m.ID)
		require.NotContains(t, byName, m.Name)
		byName[m.Name] = m
	}
	requireChange := func(name, want string) {
		m := byName["subject."+name]
		require.NotNil(t, m, name)
		assert.NoError(t, m.Check(), name)
		text, err := format.Source(m.Text())
		require.NoError(t, err)
		assert.Contains(t, string(text), want, name)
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
		requireChange("counter.add/"+name, want)
	}
	for name, want := range map[string]string{
		"store/narrow32:id==c.last":              "((id) << 32 >> 32) == ((c.last) << 32 >> 32)",
		"store/narrow16:c.due=now+pause":         "c.due = ((now + pause) << 48 >> 48)",
		"store/narrow8:c.status=status":          "c.status = ((status) << 8 >> 8)",
		"store/narrow8:c.calls++":                "func() { c.calls++; c.calls = c.calls << 56 >> 56 }()",
		"note/narrow32:uint64(c.last)":           "((uint64(c.last)) << 32 >> 32)",
		"store/raise:firstID@id!=firstID":        "id != ((firstID)+1)",
		"store/lower:3@id!=3":                    "id != ((3)-1)",
		"store/raise:pause@now+pause":            "((pause) + 1000000000)",
		"store/lower:pause@now+pause":            "((pause) - 500000000)",
		"close/flip:true@c.open=true":            "c.open = (!(true))",
		"store/swap:c.seen=c.last;c.last=id":     "c.last = id\n\tc.seen = c.last",
		"close/swap:before:=len(c.log);c.note()": "c.note()\n\tbefore := len(c.log)",
		"close/swap:c.note();after:=len(c.log)":  "after := len(c.log)\n\tc.note()",
		"close/swap:ifn<4;c.calls+=after":        "c.calls += after\n\tif n < 4 {",
	} {
		requireChange("clerk."+name, want)
	}
	assert.ErrorContains(t, byName["subject.counter.add/unclip:unusedOtherwise"].Check(), "not used")

	// The build of all mutants compiles, even with one among them that alone does not.
	overlay := map[string][]byte{}
	for _, m := range mutants {
		overlay[m.File.Path] = m.File.Toggled(tool + "/toggle")
		require.Equal(t, bytes.Count(m.File.text, []byte("\n")), bytes.Count(overlay[m.File.Path], []byte("\n")), "lines keep their numbers")
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Overlay: overlay}, "./testdata/subject")
	require.NoError(t, err)
	assert.Empty(t, loaded[0].Errors)
	assert.Contains(t, loaded[0].Imports, tool+"/toggle", "the toggled files are the ones that were checked")
}

func TestNeedlessMutantsAreNotMade(t *testing.T) {
	mutants := loadSubject(t)
	for start, why := range map[string]string{
		"store/narrow16:c.status=":         "its type is that narrow",
		"store/narrow16:c.fields[1]=":      "it was converted from 16 bits",
		"store/narrow32:c.calls++":         "an int may have 32 bits",
		"store/narrow8:c.last=":            "nobody keeps an id in a byte",
		"store/narrow32:uint64(id)~2":      "the store has narrowed the first conversion",
		"store/narrow16:c.fields[2]=":      "the function masks it",
		"store/narrow16:uint32(id)":        "it is only printed",
		"store/raise:5":                    "it is only printed",
		"store/raise:0@return":             "it goes with an error",
		"store/lower:0@c.fields[0]":        "an index is not negative",
		"close/raise:4@n<4":                "shift makes that change",
		"store/swap:c.last=id;c.status=":   "the fields differ",
		"store/swap:c.fields[0]=":          "the elements differ",
		"close/swap:after:=":               "the second uses what the first declares",
		"close/swap:c.calls+=after;return": "nothing can follow a return",
	} {
		for _, m := range mutants {
			assert.False(t, strings.HasPrefix(m.Name, "subject.clerk."+start), "%s is made, though %s", m.Name, why)
		}
	}
}

func TestAMissingFileIsAnError(t *testing.T) {
	_, err := Load(".", []Target{{Folder: "testdata/subject", Files: []string{"gone.go"}}})
	assert.ErrorContains(t, err, "lacks one of [gone.go]")
}
