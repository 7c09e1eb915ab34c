package powercut

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// slowStorage ends each sync with what it is sent.
type slowStorage struct {
	commitlog.Storage
	data  []byte
	syncs chan error
}

func (s *slowStorage) Sync() error { return <-s.syncs }

func (s *slowStorage) WriteAt(data []byte, offset int64) (int, error) {
	s.data = append(s.data[:offset], data...)
	return len(data), nil
}

// In the bubble, a call that waited for the storage would end the test as a deadlock.
func TestWritesWaitForASyncOnlyWhenTheRecordIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := &slowStorage{syncs: make(chan error)}
		r, size := &recorder{below: storage, syncsAlways: true}, 0
		add := func(data []byte) error {
			_, err := r.WriteAt(data, int64(size))
			size += len(data)
			return errors.Join(err, r.keepUp())
		}
		require.NoError(t, add([]byte("one ")))
		require.NoError(t, add([]byte("two ")))
		storage.syncs <- nil
		synctest.Wait()
		assert.Equal(t, "one ", string(storage.data))
		require.NoError(t, add([]byte("three")))
		synctest.Wait()
		assert.Equal(t, "one two three", string(storage.data))

		returned := make(chan error, 1)
		go func() { returned <- add(make([]byte, maxUnsavedBytes+1)) }()
		synctest.Wait()
		assert.Empty(t, returned)
		full := errors.New("no space left")
		storage.syncs <- full
		assert.ErrorIs(t, <-returned, full)
		assert.ErrorIs(t, r.Sync(), full, "a failed sync is not tried again")
	})
}
