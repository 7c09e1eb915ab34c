//go:build unix

package wasm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
)

// runCached returns the files of machine code that the folder has afterwards.
func runCached(t *testing.T, dir string) []string {
	_, failure := once(open(t, []byte(smallest), Config{CacheDir: dir}), tick(0))
	require.Nil(t, failure)
	files, err := filepath.Glob(filepath.Join(dir, "*", codeName, "*", "*"))
	require.NoError(t, err)
	return files
}

func TestTheCacheIsUsedAndMended(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	files := runCached(t, dir)
	require.Len(t, files, 1)
	code, long := testbuild.Read(t, files[0]), time.Unix(1e9, 0)

	require.NoError(t, os.Chtimes(files[0], long, long))
	runCached(t, dir)
	info, err := os.Stat(files[0])
	require.NoError(t, err)
	assert.True(t, info.ModTime().Equal(long), "it was compiled again")

	for at := 0; at < len(code); at += len(code) / 12 {
		damaged := append([]byte(nil), code...)
		damaged[at] ^= 0x40
		require.NoError(t, os.WriteFile(files[0], damaged, 0o600))
		assert.Equal(t, files, runCached(t, dir))
		assert.Equal(t, code, testbuild.Read(t, files[0]))
	}
}

func TestAnUnfitCacheIsPassedOver(t *testing.T) {
	shared := t.TempDir()
	require.NoError(t, os.Chmod(shared, 0o777))
	assert.Empty(t, runCached(t, shared))

	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	assert.Empty(t, runCached(t, file))

	if anothers := t.TempDir(); os.Geteuid() == 0 && os.Chown(anothers, 65534, 65534) == nil {
		assert.Empty(t, runCached(t, anothers))
	}
}

func TestTheCacheDropsOnlyItsOwnOldestEntries(t *testing.T) {
	dir := t.TempDir()
	makeAged := func(name string, age int) string {
		path, when := filepath.Join(dir, name), time.Unix(1e9-int64(age), 0)
		require.NoError(t, os.Mkdir(path, 0o700))
		require.NoError(t, os.Chtimes(path, when, when))
		return path
	}
	var entries []string
	for age := range maxCacheEntries {
		entries = append(entries, makeAged(fmt.Sprint(entryPrefix, age), age))
	}
	notOurs := makeAged("photos", 1000)
	assert.Len(t, runCached(t, dir), 1)
	assert.NoDirExists(t, entries[maxCacheEntries-1])
	assert.DirExists(t, entries[maxCacheEntries-2])
	assert.DirExists(t, notOurs)
}
