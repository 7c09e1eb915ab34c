package job

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/check"
)

type kind string

const (
	write        kind = "write"
	durableWrite kind = "durable write"
	writeZeroes  kind = "write of zeros"
	discard      kind = "discard"
	flush        kind = "flush"
)

// operation is one change to a volume. A flush has no blocks.
type operation struct {
	kind          kind
	first, blocks int
	version       version
}

// store is where a volume lies. Offsets and lengths are in bytes.
type store interface {
	// read comes from the device, and not from the kernel's cache.
	read(into []byte, offset int64) error
	write(data []byte, offset int64, isDurable bool) error
	writeZeroes(offset, length int64) error
	discard(offset, length int64) error
	flush() error
}

// The longest operation needs a PRP list, and most controllers must split it.
const maxOperationBytes = 256 << 10

// worker changes one volume, one operation at a time.
type worker struct {
	*volume
	store  store
	source choice.Source
	memory []byte
	// mayFail allows I/O errors, and failures counts them.
	mayFail  bool
	failures int
}

func newWorker(v *volume, s store, seed uint64, mayFail bool) *worker {
	return &worker{volume: v, store: s, source: choice.Seed(seed ^ uint64(v.ID)<<48), mayFail: mayFail, memory: device.NewPages(maxOperationBytes/device.PageBytes + 3)}
}

var everyKind = []kind{write, write, write, write, durableWrite, durableWrite, writeZeroes, discard, flush}

func (w *worker) draw(kinds []kind) operation {
	op := operation{kind: choice.Pick(&w.source, kinds...)}
	if op.kind == flush {
		return op
	}
	longestBytes := 16 << 10
	if w.source.OneIn(12) {
		longestBytes = maxOperationBytes
	}
	op.blocks = w.source.Between(1, longestBytes/w.BlockBytes)
	op.first = w.source.Between(0, len(w.Blocks)-op.blocks)
	if op.kind == write || op.kind == durableWrite {
		w.LastWrite++
		op.version = w.LastWrite
	}
	return op
}

// buffer starts at any block of a page, so that the first PRP entry has an offset.
func (w *worker) buffer(blocks int) []byte {
	return w.memory[w.source.Between(0, device.PageBytes/w.BlockBytes-1)*w.BlockBytes:][:blocks*w.BlockBytes]
}

// do reports whether the operation succeeded. A failure is an error unless the device was free to cause it.
func (w *worker) do(op operation) (isConfirmed bool, err error) {
	offset, length := int64(op.first*w.BlockBytes), int64(op.blocks*w.BlockBytes)
	switch op.kind {
	case write, durableWrite:
		data := w.buffer(op.blocks)
		w.fill(data, op.first, op.version)
		err = w.store.write(data, offset, op.kind == durableWrite)
	case writeZeroes:
		err = w.store.writeZeroes(offset, length)
	case discard:
		err = w.store.discard(offset, length)
	case flush:
		err = w.store.flush()
	}
	return err == nil, w.excuse(err, string(op.kind), op.first)
}

func (w *worker) excuse(err error, what string, block int) error {
	// Linux reports a media error as ENODATA.
	if w.mayFail && (errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENODATA)) {
		w.failures++
	} else if err != nil {
		return fmt.Errorf("a %s at block %d of %s failed: %w", what, block, w.Name, err)
	}
	return nil
}

// work does so many operations, and reads half of them back.
func (w *worker) work(count int, kinds []kind) error {
	for range count {
		if err := w.doAndCheck(w.draw(kinds), w.source.OneIn(2)); err != nil {
			return err
		}
	}
	return nil
}

// doAndCheck reads a plain write back as it is, so that reads have every length that writes do. Any other gets the block on either side too.
func (w *worker) doAndCheck(op operation, readsBack bool) error {
	isConfirmed, err := w.do(op)
	if w.expect(op, isConfirmed); err != nil || op.blocks == 0 || !readsBack {
		return err
	}
	margin := 0
	if op.kind != write {
		margin = 1
	}
	_, err = w.readBack(max(op.first-margin, 0), min(op.first+op.blocks+margin, len(w.Blocks)), false)
	return err
}

// stepBytes is how much a read of everything takes at once.
const stepBytes = 64 << 10

// readAll returns how many blocks a cut took back to older data.
func (w *worker) readAll(isAfterCut bool) (wentBack int, err error) {
	for first, step := 0, stepBytes/w.BlockBytes; first < len(w.Blocks) && err == nil; first += step {
		var n int
		n, err = w.readBack(first, first+step, isAfterCut)
		wentBack += n
	}
	return wentBack, err
}

// readBack reads again after an error that it excuses, so that no block goes unchecked.
func (w *worker) readBack(first, end int, isAfterCut bool) (wentBack int, err error) {
	const attempts = 50
	data := w.buffer(end - first)
	for attempt := 1; ; attempt++ {
		unread.fill(data)
		failure := w.store.read(data, int64(first*w.BlockBytes))
		if failure == nil {
			break
		}
		if err := w.excuse(failure, "read", first); err != nil {
			return 0, err
		} else if middle := (first + end) / 2; len(data) > stepBytes {
			// A long read is many commands on some drives, and would seldom get past all of them.
			_, err := w.readBack(first, middle, isAfterCut)
			_, otherErr := w.readBack(middle, end, isAfterCut)
			return 0, cmp.Or(err, otherErr)
		} else if attempt == attempts {
			return 0, fmt.Errorf("a read at block %d of %s failed %d times: %w", first, w.Name, attempts, failure)
		}
	}
	switch wentBack, err = w.verify(data, first, isAfterCut); {
	case err != nil && isAfterCut:
		err = finding{check.Durability, fmt.Errorf("after a power cut, %w", err)}
	case err != nil:
		err = finding{CheckIntegrity, err}
	}
	return wentBack, err
}

// busyWork draws a few operations and returns a function that repeats them for ever. The volume allows for
// any part of their effects, so the cut may come at any time and still find commands in flight.
func (w *worker) busyWork(kinds []kind) func() {
	var ops [6]operation
	for i := range ops {
		ops[i] = w.draw(kinds)
		w.expect(ops[i], false)
	}
	return func() {
		for i := 0; ; i++ {
			_, _ = w.do(ops[i%len(ops)]) // the next boot judges them
		}
	}
}
