// Package corpustest gives tests the corpus's specifications.
package corpustest

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/spec"
)

// Spec compiles corpus/specs/NAME.spec.
func Spec(t testing.TB, name string) *spec.Spec {
	t.Helper()
	source, err := fs.ReadFile(corpus.FS(), "specs/"+name+".spec")
	require.NoError(t, err)
	compiled, err := spec.Compile(name, source)
	require.NoError(t, err)
	return compiled
}
