package modules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

// sample returns the sample of version 1, with each old text replaced by the one after it.
func sample(t *testing.T, edits ...string) *Design {
	design, err := Parse("m", edited(t, texttest.ReadFile(t, "testdata/version-1.modules"), edits...))
	require.NoError(t, err)
	return design
}

func edited(t *testing.T, text string, edits ...string) string {
	for i := 0; i < len(edits); i += 2 {
		require.Contains(t, text, edits[i])
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	return text
}

func TestVersion1IsRead(t *testing.T) {
	d := sample(t)
	assert.Equal(t, []string{"Events are handled one at a time."}, d.Rules)
	require.Equal(t, []string{"scheduler", "encoder", "queue"}, d.Names())
	scheduler := d.Modules[0]
	assert.Equal(t, [][]string{{"Orders the requests."}, {"scheduler*.go", "main.go"}, {"encoder", "queue"}, {"Only this module sends messages."}},
		[][]string{scheduler.Purpose, scheduler.Files, scheduler.Uses, scheduler.Rules})
	var offered []string
	for _, offer := range d.Modules[1].Offers {
		offered = append(offered, offer.Name)
	}
	assert.Equal(t, []string{"encoder", "encoder.encode", "maxPages", "pause", "source"}, offered)
	assert.Equal(t, []string{"scheduler", "encoder"}, d.ConcernedBy("WRITE_ZEROES", WorkloadTopic))
	assert.Empty(t, d.ConcernedBy("joined", ""))
}

func TestLayoutIsNoChange(t *testing.T) {
	assert.Empty(t, Compare(sample(t), sample(t,
		"doorbell-modules 1", "Doorbell-Modules: 1 # the version", "module encoder", "Module: Encoder", "uses encoder, queue", "uses = queue\nUSES\tENCODER # twice",
		"WRITE_ZEROES", "write-zeroes", "func New() driver", "func  New( )  driver", " // from the Hello", "", "type queue", "type   queue // opaque")))
}

func TestAChangeNamesTheModulesThatItConcerns(t *testing.T) {
	assert.Equal(t, []Change{
		{"in the whole driver, was: rule Events are handled one at a time.", []string{"scheduler", "encoder", "pool"}},
		{"the module queue is gone", []string{"scheduler"}},
		{"in scheduler, was: uses queue", []string{"scheduler"}},
		{"in encoder, was: offers var pause time.Duration", []string{"scheduler", "encoder"}},
		{"in encoder, now: offers var pause int", []string{"encoder"}},
		{"the module pool is new", []string{"pool"}},
		{"in pool, now: files queue.go", []string{"pool"}},
	}, Compare(sample(t), sample(t, "rule Events", "# Events", ", queue", "", "module queue", "module pool", "time.Duration", "int"))[:7])
	assert.Len(t, Compare(sample(t, "1 << 5", `"a//b"`), sample(t, "1 << 5", `"a//c"`)), 2)
}

func TestAFileReadsTheSameWithAnyLineEnding(t *testing.T) {
	crlf, err := Parse("m", strings.ReplaceAll(texttest.ReadFile(t, "testdata/version-1.modules"), "\n", " \r\n"))
	require.NoError(t, err)
	assert.Equal(t, sample(t), crlf)
}

func FuzzModules(f *testing.F) {
	f.Add(texttest.ReadFile(f, "testdata/version-1.modules"))
	f.Fuzz(func(t *testing.T, text string) {
		if design, err := Parse("m", text); err == nil {
			require.Empty(t, Compare(design, design))
		}
	})
}

func TestMistakesAreNamedWithTheirLines(t *testing.T) {
	const start = "doorbell-modules 1\nmodule a\nfiles a.go\n"
	for text, want := range map[string]string{
		"":                                           "m:1: the file is empty",
		"doorbell-modules 2":                         `m:1: version "2" is unknown`,
		"doorbell-modules 1\nfiles a.go":             "m:2: a files line belongs to a module",
		"doorbell-modules 1\nmodule a":               "m:2: the module a has no files line",
		start + "offer func f()":                     `m:4: "offer" is unknown`,
		start + "module A":                           "m:4: there is already a module a",
		start + "module b c":                         "m:4: the module's name",
		start + "files b/c.go":                       `m:4: "b/c.go" is not the name of a Go file`,
		start + "files [.go":                         `m:4: "[.go" is not the name`,
		start + "files b":                            `m:4: "b" is not the name`,
		start + "module b\nfiles *.go":               `m:5: "*.go" would put a file of a in a second module`,
		start + "uses b\nrule x":                     `m:4: a uses "b", but the modules are a`,
		start + "concerns speed":                     `m:4: "speed" is no input, operation or field`,
		start + "rule \x1b[2J":                       "m:4: the line has a control character",
		start + "offers f":                           "m:4: the offer is no Go declaration",
		start + "offers":                             "m:4: an offer declares one",
		start + `offers import "os"`:                 "m:4: an offer declares one",
		start + "offers var a, b int":                "m:4: an offer declares one",
		start + "offers func f(); func g()":          "m:4: an offer declares one",
		start + "offers var a = 1":                   "m:4: a variable is offered with its type",
		start + "offers func f() {}":                 "m:4: an offer has no body",
		start + "offers func () f()":                 "m:4: a method has one receiver",
		start + "offers func f[T any](T)":            "m:4: a declaration with type parameters",
		start + "offers func (q q[T]) f()":           "m:4: a declaration with type parameters",
		start + "offers type t struct {\nmodule b":   "m:4: a bracket of this offer is never closed",
		start + "offers type t\noffers func t() int": "m:5: a offers t already",
	} {
		_, err := Parse("m", text)
		assert.ErrorContains(t, err, want, text)
	}
}
