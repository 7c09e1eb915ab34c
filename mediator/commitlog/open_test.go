//go:build linux || darwin

package commitlog

import (
	"errors"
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

func TestOpenFolderLocksUntilClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "log")
	for n, record := range history() {
		log, err := OpenFolder(path, FolderConfig{SegmentBytes: 500})
		require.NoError(t, err)
		_, err = OpenFolder(path, FolderConfig{})
		require.ErrorIs(t, err, ErrLocked)
		require.ErrorContains(t, err, path)

		inDoubt, err := log.Recover()
		require.NoError(t, err)
		require.Equal(t, inDoubtAfter(n), inDoubt)
		require.NoError(t, log.Append(&record))
		summary, err := VerifyFolder(path)
		require.NoError(t, err)
		require.EqualValues(t, n+1, summary.Records)
		require.NoError(t, log.Close())
		require.NoError(t, log.Close())
	}
}

func TestOpenFolderRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for config, message := range map[FolderConfig]string{
		{MaxBytes: -1}: "the minimum is", {MaxBytes: 1 << 20}: "the minimum is", {SegmentBytes: DefaultMaxBytes / 2}: "the minimum is",
		{SegmentBytes: -1}: "segment size", {SegmentBytes: 1 << 62}: "segment size",
	} {
		_, err := OpenFolder(path, config)
		require.ErrorContains(t, err, message)
		require.NoDirExists(t, path)
	}
	require.NoError(t, os.Mkdir(path, 0o700))
	_, err := VerifyFolder(path)
	require.ErrorIs(t, err, ErrNotLog)

	require.NoError(t, os.Symlink("nowhere", filepath.Join(path, segmentName(1))))
	_, err = VerifyFolder(path)
	require.ErrorContains(t, err, "missing")
	require.NoError(t, syscall.Mkfifo(filepath.Join(path, segmentName(0)), 0o600))
	_, err = VerifyFolder(path)
	require.ErrorContains(t, err, "v1.commitlog: not a commit log: not a regular file")
}

func TestGoingOnFromVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.commitlog")
	require.NoError(t, err)
	oldPath, folder := filepath.Join(t.TempDir(), "commitlog"), t.TempDir()
	require.NoError(t, os.WriteFile(oldPath, sample, 0o600))
	_, err = OpenFolder(oldPath, FolderConfig{})
	require.ErrorContains(t, err, "move it into a new folder under the name v1.commitlog")
	require.NoError(t, os.Link(oldPath, filepath.Join(folder, "v1.commitlog")))

	old, err := Open(oldPath, SyncAlways)
	require.NoError(t, err)
	log, err := OpenFolder(folder, FolderConfig{})
	require.NoError(t, err)
	_, err = log.Recover()
	require.ErrorIs(t, err, ErrLocked, "its mediator still runs")
	require.NoError(t, errors.Join(log.Close(), old.Close()))

	log, err = OpenFolder(folder, FolderConfig{})
	require.NoError(t, err)
	inDoubt, err := log.Recover()
	require.NoError(t, err)
	require.Equal(t, inDoubtAfter(len(history())), inDoubt)
	store(t, log, Record{Kind: Start})
	require.NoError(t, log.Close())

	summary, err := VerifyFolder(folder)
	require.NoError(t, err)
	asOneFile, _ := written(t, append(history(), Record{Kind: Start}))
	want := verified(t, asOneFile)
	want.Segments, want.Segment, want.Bytes = 3, segmentName(2), summary.Bytes
	require.Equal(t, want, summary)
	kept, err := os.ReadFile(oldPath)
	require.NoError(t, err)
	require.Equal(t, sample, kept)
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
