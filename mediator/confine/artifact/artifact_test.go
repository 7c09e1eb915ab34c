package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestMain(m *testing.M) {
	process.Trampoline()
	os.Exit(m.Run())
}

type files = map[string]string

func folderOf(t *testing.T, content files) string {
	folder := t.TempDir()
	for name, text := range content {
		require.NoError(t, filetree.Files{name: []byte(text)}.Write(folder))
	}
	return folder
}

func fileOf(t *testing.T, name, content string) string {
	return filepath.Join(folderOf(t, files{name: content}), name)
}

type observed []driver.RequestID

func (o *observed) Observe(id driver.RequestID) { *o = append(*o, id) }
func (o *observed) Propose(*driver.Proposal)    {}

// requireWorks wants a driver that observes a request when it gets one.
func requireWorks(t *testing.T, path string, kind Kind) *Driver {
	opened, err := Open(t.Context(), path, Options{})
	require.NoError(t, err)
	defer opened.Close()
	assert.Equal(t, kind, opened.Kind)
	sum := sha256.Sum256(opened.Image)
	assert.Equal(t, hex.EncodeToString(sum[:]), opened.SHA256)

	var out observed
	d := opened.New()
	d.Handle(&driver.Hello{BlockBytes: 512, MaxTransfer: 8}, &out)
	d.Handle(&driver.Dispatch{Request: 7, Op: driver.Flush}, &out)
	assert.Equal(t, observed{7}, out)
	return opened
}

func TestFilesThatAreNoDriver(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"driver.wasm", "", "is not a driver: it is empty"},
		{"driver.wasm", "private", "is not a driver: it starts as neither"},
		{"driver", "#!/bin/sh\necho", "it is a script"},
		{"driver", "\xcf\xfa\xed\xfe....", "a macOS executable"},
		{"driver.wasm", "!<arch>\n", "a package that is not main"},
		{"driver.wat", "(module)", "WebAssembly text"},
		{"driver.go", "package main", "give the folder"},
		{"driver", "\x00asm\x01\x00\x00\x00\x01\x7f\x01", "truncated"},
		{"driver", "\x00asm\x01\x00\x00\x00", "module"},
	} {
		path := fileOf(t, c.name, c.content)
		_, err := Open(t.Context(), path, Options{})
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, c.want)
		assert.NotContains(t, strings.ReplaceAll(err.Error(), path, ""), "private")
	}

	_, err := Open(t.Context(), filepath.Join(t.TempDir(), "missing"), Options{})
	assert.ErrorIs(t, err, os.ErrNotExist)

	huge := fileOf(t, "huge", "\x00asm")
	require.NoError(t, os.Truncate(huge, 1<<30))
	_, err = Open(t.Context(), huge, Options{})
	assert.ErrorContains(t, err, "too large")
}
