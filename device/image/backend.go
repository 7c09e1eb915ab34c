package image

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	// maxWorkers bounds the reads and changes that wait for storage at once. One more goroutine syncs.
	maxWorkers = 32
	// maxInlineBytes is the most that one command moves at the doorbell, and maxDoorbellBytes the most that all do.
	maxInlineBytes   = 128 << 10
	maxDoorbellBytes = 1 << 20
	// After a call at the doorbell has taken longer than slowCall, its kind goes to workers for slowCallPenalty times as long.
	slowCall        = time.Millisecond
	slowCallPenalty = 20
)

// errShrunk says that blocks are gone. A write past the new end would turn them into zeros.
var errShrunk = errors.New("something else has truncated the file")

// storage is the image file. Its methods may run at the same time.
type storage interface {
	// readCached reads only if that needs no wait, and reports whether it read everything.
	readCached(into [][]byte, offset int64) bool
	read(into [][]byte, offset int64) error
	write(from [][]byte, offset int64) error
	zero(offset, length int64) error
	sync() error
	close() error
}

// backend does the controller's tasks. The host holds its commit lock while it rings a doorbell, so only
// copies to and from the page cache happen there. The rest goes to goroutines, which end when they run out of work.
type backend struct {
	file    storage
	path    string
	clock   device.Clock
	onError func(error)
	// reporting serializes onError.
	reporting sync.Mutex
	// broken is the error after which the file's contents are unknown.
	broken     atomic.Pointer[error]
	goroutines sync.WaitGroup
	// worker is the method work, bound once so that starting it allocates nothing.
	worker func()

	// mutex is the device's. It guards what follows, and is held for Start and finish.
	mutex  *sync.Mutex
	finish func(*model.Task, nvme.Status)
	// queued wait for a worker, oldest first.
	queued  []*model.Task
	workers int
	// changes counts the writes and zeroings that are queued or with a worker.
	changes int
	// unsynced wait for a sync that has not begun.
	unsynced  []*model.Task
	isSyncing bool
	// inlineBytes is what the present doorbell has moved.
	inlineBytes int64
	// noInlineUntil has a time of the clock for OpWrite, and one for OpRead.
	noInlineUntil [nvme.OpRead + 1]time.Duration
}

// Start implements [model.Backend].
func (b *backend) Start(task *model.Task) (done bool) {
	switch {
	case task.Op != nvme.OpFlush && !b.tryInline(task):
		b.enqueue(task)
	case task.Durable:
		b.awaitSync(task)
	default:
		return true
	}
	return false
}

// tryInline does a read or a write now, if that should be quick. One that fails is tried again by a worker, which reports the error.
func (b *backend) tryInline(task *model.Task) (done bool) {
	if task.Op == nvme.OpWriteZeroes || b.broken.Load() != nil {
		return false
	}
	extent := task.Extents[0]
	if extent.LengthBytes > min(maxInlineBytes, maxDoorbellBytes-b.inlineBytes) {
		return false
	}
	b.inlineBytes += extent.LengthBytes
	began, until := b.clock.Now(), &b.noInlineUntil[task.Op]
	switch {
	case began < *until:
		return false
	case task.Op == nvme.OpRead:
		// A miss starts the disk's read, which can wait for metadata or for room in the disk's queue.
		if b.file.readCached(task.Memory, extent.OffsetBytes) {
			return true
		}
	case b.changes > 0 || (extent.OffsetBytes|extent.LengthBytes)%device.PageBytes != 0:
		// A worker may hold the file's lock, and a page must be read before part of it is written.
		return false
	default:
		// Most file systems cannot be asked whether a write would wait, as it does when the kernel holds writers back.
		done = b.file.write(task.Memory, extent.OffsetBytes) == nil
	}
	if took := b.clock.Now() - began; took > slowCall {
		*until = began + took*slowCallPenalty
	}
	return done
}

func (b *backend) enqueue(task *model.Task) {
	b.queued = append(b.queued, task)
	if task.Op != nvme.OpRead {
		b.changes++
	}
	if b.workers < maxWorkers {
		b.workers++
		b.goroutines.Add(1)
		go b.worker()
	}
}

func (b *backend) work() {
	defer b.goroutines.Done()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for len(b.queued) > 0 {
		task := b.queued[0]
		b.queued = slices.Delete(b.queued, 0, 1)
		b.mutex.Unlock()
		err := b.attempt(func() error { return b.perform(task) })
		b.mutex.Lock()
		if task.Op != nvme.OpRead {
			b.changes--
		}
		if err == nil && task.Durable {
			b.awaitSync(task)
		} else {
			b.finish(task, b.statusOf(task, err))
		}
	}
	b.workers--
}

func (b *backend) perform(task *model.Task) (err error) {
	for _, extent := range task.Extents {
		verb := "zeroing"
		switch task.Op {
		case nvme.OpRead:
			verb, err = "reading", b.file.read(task.Memory, extent.OffsetBytes)
		case nvme.OpWrite:
			verb, err = "writing", b.file.write(task.Memory, extent.OffsetBytes)
		default:
			err = b.file.zero(extent.OffsetBytes, extent.LengthBytes)
		}
		if err == nil {
			continue
		}
		err = b.describe(fmt.Errorf("%s %d bytes at offset %d: %w", verb, extent.LengthBytes, extent.OffsetBytes, err))
		if errors.Is(err, errShrunk) {
			b.markBroken(err)
		}
		return err
	}
	return nil
}

// awaitSync has a task end after the next sync to begin. One that has begun may miss what has been written since.
func (b *backend) awaitSync(task *model.Task) {
	b.unsynced = append(b.unsynced, task)
	if !b.isSyncing {
		b.isSyncing = true
		b.goroutines.Go(b.syncAll)
	}
}

func (b *backend) syncAll() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var covered []*model.Task
	for len(b.unsynced) > 0 {
		covered, b.unsynced = b.unsynced, covered[:0]
		b.mutex.Unlock()
		err := b.attempt(b.sync)
		b.mutex.Lock()
		for _, task := range covered {
			b.finish(task, b.statusOf(task, err))
		}
	}
	b.isSyncing = false
}

// sync breaks the device if it fails. Linux reports lost pages once and may then
// drop them, so a later sync would succeed, and a later read give old data.
func (b *backend) sync() error {
	err := b.file.sync()
	if err != nil {
		err = b.describe(fmt.Errorf("syncing: %w", err))
		b.markBroken(err)
	}
	return err
}

func (b *backend) markBroken(cause error) { b.broken.CompareAndSwap(nil, &cause) }

// attempt uses the file unless it is broken, and reports a new error.
func (b *backend) attempt(use func() error) error {
	if cause := b.broken.Load(); cause != nil {
		return *cause
	}
	err := use()
	if err != nil && b.onError != nil {
		b.reporting.Lock()
		defer b.reporting.Unlock()
		b.onError(err)
	}
	return err
}

func (b *backend) describe(err error) error { return fmt.Errorf("image %s: %w", b.path, err) }

// close is for when no more tasks can start.
func (b *backend) close() error {
	b.goroutines.Wait()
	return errors.Join(b.attempt(b.sync), b.file.close())
}

func (b *backend) statusOf(task *model.Task, err error) nvme.Status {
	switch {
	case err == nil:
		return nvme.StatusSuccess
	case task.Op == nvme.OpRead:
		return nvme.StatusUnrecoveredRead
	case b.broken.Load() != nil:
		// Even if a sync failed for lack of room. A client would make room and try again, as if nothing was lost.
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return nvme.StatusCapacityExceeded
	}
	return nvme.StatusWriteFault
}
