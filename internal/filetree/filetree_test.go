//go:build unix

package filetree

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func rootWith(t *testing.T, files Files) *os.Root {
	folder := t.TempDir()
	require.NoError(t, files.Write(folder))
	root, err := os.OpenRoot(folder)
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestOnlyRegularFilesAreTaken(t *testing.T) {
	outside := rootWith(t, Files{"private": []byte("private")}).Name()
	root := rootWith(t, Files{"d/a": []byte("a"), "d/sub/b": []byte("b"), "d/.git/config": nil, "beside": nil})
	require.NoError(t, root.Symlink(filepath.Join(outside, "private"), "d/file-link"))
	require.NoError(t, root.Symlink(outside, "d/folder-link"))
	require.NoError(t, root.Symlink("../beside", "d/near-link"))
	require.NoError(t, syscall.Mkfifo(filepath.Join(root.Name(), "d/pipe"), 0o600))

	files, leftOut, err := Collect(root, "d")
	require.NoError(t, err)
	assert.Equal(t, Files{"a": []byte("a"), "sub/b": []byte("b")}, files)
	assert.Equal(t, []string{"file-link", "folder-link", "near-link", "pipe"}, leftOut)

	for _, name := range []string{"d/file-link", "d/folder-link/private", "d/near-link", "d/pipe", "d/sub"} {
		_, err := Read(root, name, 100)
		assert.Error(t, err, name)
	}
	_, _, err = Collect(root, "d/folder-link")
	assert.ErrorIs(t, err, errWrongType)
}

func TestLimits(t *testing.T) {
	many := Files{}
	for i := range MaxEntries + 1 {
		many[fmt.Sprint("many/", i)] = nil
	}
	many["large/sparse"] = nil
	root := rootWith(t, many)
	require.NoError(t, os.Truncate(filepath.Join(root.Name(), "large/sparse"), MaxBytes+1))
	_, _, err := Collect(root, "many")
	assert.ErrorContains(t, err, "more than 2000")
	_, _, err = Collect(root, "large")
	assert.ErrorContains(t, err, "too large")
}

func TestNothingIsOverwritten(t *testing.T) {
	root := rootWith(t, Files{"mine": []byte("mine")})
	require.NoError(t, root.Symlink("mine", "link"))
	for _, name := range []string{"mine", "link"} {
		assert.ErrorIs(t, Files{name: nil}.Write(root.Name()), os.ErrExist)
	}
	content, err := root.ReadFile("mine")
	require.NoError(t, err)
	assert.Equal(t, "mine", string(content))
}
