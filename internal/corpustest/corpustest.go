// Package corpustest gives tests the corpus's specifications.
package corpustest

import (
	"io/fs"
	"testing"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/spec"
)

// Spec compiles corpus/specs/NAME.spec.
func Spec(t testing.TB, name string) *spec.Spec {
	t.Helper()
	source, err := fs.ReadFile(corpus.FS(), "specs/"+name+".spec")
	if err != nil {
		t.Fatal(err)
	}
	compiled, err := spec.Compile(name, source)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}
