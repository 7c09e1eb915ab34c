package powercut

import (
	"errors"
	"io"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// maxUnsavedBytes is about 4,000 commands. With more than that waiting, the writes wait for the storage.
const maxUnsavedBytes = 768 << 10

// recorder is the storage of a new commit log. It saves what is appended in the background,
// because a drive empties its queue in less time than a file takes to sync.
// Calls to the storage below never overlap.
type recorder struct {
	below commitlog.Storage
	// syncsAlways syncs each batch, and not only in Sync.
	syncsAlways bool

	// unsaved follows the handedBytes that earlier batches had.
	unsaved     []byte
	handedBytes int64
	// saving gets the result of the batch that is being saved, and is nil if there is none.
	saving chan error
	err    error
}

var errNotAppending = errors.New("the record can only be appended to")

func (r *recorder) ReadAt([]byte, int64) (int, error) { return 0, io.EOF }
func (r *recorder) Truncate(int64) error              { return errNotAppending }

func (r *recorder) WriteAt(data []byte, offset int64) (int, error) {
	if offset != r.handedBytes+int64(len(r.unsaved)) {
		return 0, errNotAppending
	}
	r.unsaved = append(r.unsaved, data...)
	return len(data), nil
}

// Sync returns when all that was appended is durable.
func (r *recorder) Sync() error {
	if r.await(); r.err == nil {
		r.save(true)
		r.await()
	}
	return r.err
}

// keepUp starts on the next batch if the last is done. It returns the first error that there has been.
func (r *recorder) keepUp() error {
	if len(r.saving) > 0 || len(r.unsaved) > maxUnsavedBytes {
		r.await()
	}
	if r.err == nil && r.saving == nil && len(r.unsaved) > 0 {
		r.save(r.syncsAlways)
	}
	return r.err
}

func (r *recorder) save(sync bool) {
	batch, offset, done := r.unsaved, r.handedBytes, make(chan error, 1)
	r.unsaved, r.handedBytes, r.saving = nil, offset+int64(len(batch)), done
	go func() {
		_, err := r.below.WriteAt(batch, offset)
		if err == nil && sync {
			err = r.below.Sync()
		}
		done <- err
	}()
}

func (r *recorder) await() {
	if r.saving != nil {
		r.err, r.saving = <-r.saving, nil
	}
}
