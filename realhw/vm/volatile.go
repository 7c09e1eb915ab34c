//go:build linux

package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/nbd"
)

const (
	maxHeldChanges = 4096
	maxHeldBytes   = 64 << 20
)

// volatileImage is an NBD export with a drive's write cache: changes reach
// the file at a flush, and a cut is simply the lack of one. The power that fails
// is the guest's, so the file itself is never synced.
type volatileImage struct {
	file      *os.File
	held      []cachedWrite
	heldBytes int
	// used is set by the first change.
	used *atomic.Bool
}

// cachedWrite is a write, or zeros if it has no data.
type cachedWrite struct {
	offset, length int64
	data           []byte
}

// do carries out the requests in the order of their arrival.
func (v *volatileImage) do(requests []nbd.Request) {
	for i := range requests {
		switch r := &requests[i]; r.Command {
		case nbd.Read:
			r.Err = v.read(r.Data, r.Offset)
		case nbd.Flush:
			r.Err = v.flush()
		case nbd.Write, nbd.Zero, nbd.Trim:
			r.Err = v.hold(cachedWrite{r.Offset, r.Length, slices.Clone(r.Data)}, r.Durable)
		}
	}
}

func (v *volatileImage) read(data []byte, offset int64) error {
	if _, err := v.file.ReadAt(data, offset); err != nil {
		return err
	}
	for _, c := range v.held {
		start, end := max(c.offset, offset), min(c.offset+c.length, offset+int64(len(data)))
		if start >= end {
			continue
		}
		if part := data[start-offset : end-offset]; c.data == nil {
			clear(part)
		} else {
			copy(part, c.data[start-c.offset:])
		}
	}
	return nil
}

// hold keeps even a durable change, or a flush would put older ones over it.
func (v *volatileImage) hold(c cachedWrite, durable bool) error {
	if len(v.held) >= maxHeldChanges || v.heldBytes >= maxHeldBytes {
		if err := v.flush(); err != nil {
			return err
		}
	}
	v.used.Store(true)
	v.held, v.heldBytes = append(v.held, c), v.heldBytes+len(c.data)
	if durable {
		return v.store(c)
	}
	return nil
}

func (v *volatileImage) flush() error {
	for _, c := range v.held {
		if err := v.store(c); err != nil {
			return err
		}
	}
	v.held, v.heldBytes = nil, 0
	return nil
}

func (v *volatileImage) store(c cachedWrite) error {
	if c.data == nil {
		return unix.Fallocate(int(v.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, c.offset, c.length)
	}
	_, err := v.file.WriteAt(c.data, c.offset)
	return err
}

// serveVolatile serves an image on a new socket. Stop drops what was not
// flushed. QEMU flushes as it exits, unless it is killed.
func serveVolatile(image, socket string, used, stalled *atomic.Bool) (stop func() error, err error) {
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w (a socket's path must be short; see TMPDIR)", err), file.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	cached := &volatileImage{file: file, used: used}
	do := func(requests []nbd.Request) {
		if stalled.Load() {
			<-ctx.Done() // QEMU is gone by then, and hears no answer
		} else {
			cached.do(requests)
		}
	}
	go func() {
		served <- nbd.Serve(ctx, listener, nbd.Export{Do: do, SizeBytes: info.Size(), BlockBytes: 1})
	}()
	return func() error {
		cancel()
		return errors.Join(<-served, file.Close())
	}, nil
}
