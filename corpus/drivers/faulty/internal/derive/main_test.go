package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus/drivers/faulty"
)

func TestTheDriversAreCurrent(t *testing.T) {
	files, err := derive("../../../plain/driver.go")
	require.NoError(t, err)
	paths := []string{triggeredPath}
	for _, d := range faulty.All() {
		paths = append(paths, filepath.Join(d.Name, "driver.go"))
	}
	assert.Len(t, paths, len(files))
	for _, path := range paths {
		kept, err := os.ReadFile(filepath.Join("../..", path))
		require.NoError(t, err)
		assert.Equal(t, string(files[path]), string(kept), "run go generate ./corpus/drivers/faulty")
	}
}
