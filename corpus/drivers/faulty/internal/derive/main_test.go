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
	assert.Len(t, faulty.All(), len(files))
	for _, d := range faulty.All() {
		path := filepath.Join(d.Name, "driver.go")
		kept, err := os.ReadFile(filepath.Join("../..", path))
		require.NoError(t, err)
		assert.Equal(t, string(files[path]), string(kept), "run go generate ./corpus/drivers/faulty")
	}
}
