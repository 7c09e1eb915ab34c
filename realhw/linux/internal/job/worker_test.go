package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/check"
)

// fakeStore has a volatile cache, takes every freedom that a device has, and may have one bug besides.
type fakeStore struct {
	latest, durable []byte
	source          choice.Source
	bug             string
}

func (s *fakeStore) read(into []byte, offset int64) error {
	if s.source.OneIn(20) {
		return syscall.EIO
	}
	if s.bug != "a read moves nothing" {
		copy(into, s.latest[offset:])
	}
	return nil
}

func (s *fakeStore) write(data []byte, offset int64, isDurable bool) (err error) {
	switch {
	case s.source.OneIn(20):
		data, isDurable, err = data[:len(data)/1024*512], false, syscall.EIO
	case s.bug == "a write is misplaced" && offset > 0:
		offset -= 512
	case s.bug == "a bit flips":
		data[100] ^= 1
	}
	if copy(s.latest[offset:], data); isDurable && s.bug != "FUA is ignored" || s.source.OneIn(4) {
		copy(s.durable[offset:], data)
	}
	return err
}

func (s *fakeStore) writeZeroes(offset, length int64) error {
	if s.bug != "zeros are dropped" {
		clear(s.latest[offset:][:length])
	}
	return nil
}

func (s *fakeStore) discard(offset, length int64) error {
	if s.bug == "a discard goes too far" {
		length = min(length+512, volumeBytes-offset)
	} else if s.source.OneIn(2) {
		return nil
	}
	copy(s.latest[offset:], slices.Repeat([]byte{0xff}, int(length)))
	return nil
}

func (s *fakeStore) flush() error {
	if s.bug != "a flush is ignored" {
		copy(s.durable, s.latest)
	}
	return nil
}

// exercise works through three cuts, and returns the first finding.
func exercise(seed uint64, bug string, mayFail bool) (err error) {
	s := &fakeStore{latest: make([]byte, volumeBytes), durable: make([]byte, volumeBytes), source: choice.Seed(seed), bug: bug}
	w := newWorker(newVolume("the fake", 1, 512, volumeBytes), s, seed, mayFail)
	for range 3 {
		err = cmp.Or(err, w.work(60, everyKind), w.work(4, []kind{durableWrite}))
		copy(s.latest, s.durable)
		_, afterCut := w.readAll(true)
		err = cmp.Or(err, afterCut)
	}
	return err
}

func TestAnHonestStoreIsNeverBlamed(t *testing.T) {
	for seed := range uint64(40) {
		require.NoError(t, exercise(seed, "", true), "seed %d", seed)
	}
	assert.ErrorIs(t, exercise(1, "", false), syscall.EIO, "an error needs leave")
}

func TestEachBugOfAStoreIsFound(t *testing.T) {
	for bug, want := range map[string]check.Name{
		"a read moves nothing": CheckIntegrity, "a write is misplaced": CheckIntegrity, "a bit flips": CheckIntegrity,
		"zeros are dropped": CheckIntegrity, "a discard goes too far": CheckIntegrity,
		"FUA is ignored": check.Durability, "a flush is ignored": check.Durability,
	} {
		found, _ := errors.AsType[finding](exercise(1, bug, true))
		assert.Equal(t, want, found.check, bug)
	}
}

func TestEachLossOfANameIsFound(t *testing.T) {
	for want, damage := range map[string]func(path string) error{
		"cannot be read": os.Remove,
		"does not hold":  func(path string) error { return os.Truncate(path, 8) },
		"a folder that was synced": func(path string) error {
			return os.WriteFile(filepath.Join(filepath.Dir(path), nameOf(1)), contentOf(1), 0o666)
		},
	} {
		n := names{folder: t.TempDir()}
		require.NoError(t, n.work(keptNames+2))
		require.NoError(t, n.verify(true))
		require.NoError(t, damage(filepath.Join(n.folder, nameOf(n.Last))))
		assert.ErrorContains(t, n.verify(true), want)
	}
}
