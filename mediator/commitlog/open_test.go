//go:build linux || darwin

package commitlog

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOpenLocksUntilClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for n, record := range history() {
		log, err := Open(path, SyncIntents)
		require.NoError(t, err)
		_, err = Open(path, SyncIntents)
		require.ErrorIs(t, err, ErrLocked)
		require.ErrorContains(t, err, path)

		inDoubt, err := log.Recover()
		require.NoError(t, err)
		require.Equal(t, inDoubtAfter(n), inDoubt)
		require.NoError(t, log.Append(&record))
		require.NoError(t, log.Close())
		require.NoError(t, log.Close())
	}
}

func TestOpenLeavesOtherFilesAlone(t *testing.T) {
	folder := t.TempDir()
	_, err := Open(filepath.Join(folder, "missing", "log"), SyncAlways)
	require.ErrorIs(t, err, fs.ErrNotExist)

	pipe := filepath.Join(folder, "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	_, err = Open(pipe, SyncAlways)
	require.ErrorIs(t, err, ErrNotLog)

	notes := filepath.Join(folder, "notes")
	require.NoError(t, os.WriteFile(notes, []byte("keep me"), 0o600))
	log, err := Open(notes, SyncAlways)
	require.NoError(t, err)
	_, err = log.Recover()
	require.ErrorIs(t, err, ErrNotLog)
	require.NoError(t, log.Close())
	kept, err := os.ReadFile(notes)
	require.NoError(t, err)
	require.Equal(t, "keep me", string(kept))
}
