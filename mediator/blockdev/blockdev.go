// Package blockdev puts a mediator in service, as a block device for many goroutines.
//
// A [Device] runs a driver and a fallback, each on a goroutine of its own. When the driver proposes a
// wrong command, stalls or crashes, the fallback serves the request and the embedder gets an [Incident].
//
// The decisions are plain code, which tests drive step by step:
//
//	queue.go       cuts requests into pieces, and submits them
//	supervisor.go  starts, swaps and restarts drivers
//	stalls.go      tells a stalled driver from a slow device
//	incident.go    says what is an incident, and bounds their rate
//
// The goroutines are all in loop.go.
package blockdev

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
)

// ErrClosed is the error of a request that comes after Close.
var ErrClosed = errors.New("blockdev: closed")

// Device is one namespace behind a mediator. All its methods are safe for concurrent use.
//
// Each block is linearizable by itself, also under writes of a part of it. A call that spans several
// blocks is not atomic. After an error from a change, the blocks that it touches are indeterminate.
type Device struct {
	mediator *mediator.Mediator

	// inbox has a lock of its own, so that a client never waits for a sync just to be heard.
	inboxLock sync.Mutex
	inbox     requestList
	closing   bool
	unreplied sync.WaitGroup
	// callers counts the goroutines that are waiting in a call.
	callers atomic.Int64

	coreLock sync.Mutex
	core     *core

	// serving is the driver that gets new requests. Its goroutine empties the inbox.
	serving atomic.Pointer[instance]
	watcher watcher
	// incidents is closed, and set to nil, under coreLock.
	incidents chan Incident
	stopped   chan struct{}
	// helpers are the watcher and the goroutine that delivers incidents.
	helpers   sync.WaitGroup
	swapLock  sync.Mutex
	closeOnce func() error
}

// Open takes over the controller, recovers the log and starts the drivers. A driver that fails to start is an
// incident and no error. The Device calls each driver's Close, also after an error, but closes neither the Bus nor the Log.
func Open(config Config) (*Device, error) {
	c, err := newCore(config)
	if err != nil {
		return nil, errors.Join(err, config.Driver.close(), config.Fallback.close())
	}
	d := &Device{mediator: c.mediator, core: c, incidents: make(chan Incident, incidentBurst), stopped: make(chan struct{})}
	d.closeOnce = sync.OnceValue(d.close)
	d.watcher.wake, d.watcher.quit = make(chan struct{}, 1), make(chan struct{})
	if bus, ok := config.Bus.(device.Interrupter); ok {
		d.watcher.interrupts = bus.Interrupts()
	}
	first, incidents := c.candidate, d.incidents
	d.turn(nil)
	d.helpers.Go(d.watch)
	d.helpers.Go(func() { deliver(incidents, config.OnIncident) })
	<-first.started
	return d, nil
}

// SizeBytes is the size of the namespace.
func (d *Device) SizeBytes() int64 { return d.core.queue.sizeBytes }

// Geometry describes the namespace and the controller's limits.
func (d *Device) Geometry() adapter.Geometry { return d.mediator.Geometry() }

// InDoubt returns the commands that the previous mediator left without an outcome.
func (d *Device) InDoubt() []commitlog.Record { return d.mediator.InDoubt() }

// Stopped returns a channel that is closed at a fail-stop, or by Close. From then on every request fails.
func (d *Device) Stopped() <-chan struct{} { return d.stopped }

// Err returns the cause of the fail-stop, or nil while the device runs.
func (d *Device) Err() error { return d.mediator.Err() }

// ReadAt implements [io.ReaderAt].
func (d *Device) ReadAt(p []byte, offset int64) (int, error) {
	if room := d.SizeBytes() - offset; offset >= 0 && int64(len(p)) > room {
		n, err := d.transfer(Request{Op: driver.Read, Offset: min(offset, d.SizeBytes()), Data: p[:max(room, 0)]})
		if err == nil {
			err = io.EOF
		}
		return n, err
	}
	return d.transfer(Request{Op: driver.Read, Offset: offset, Data: p})
}

// WriteAt implements [io.WriterAt]. A power cut may undo the write until a later [Device.Sync] has returned.
// A write that runs past the end does nothing, and its error wraps ENOSPC.
func (d *Device) WriteAt(p []byte, offset int64) (int, error) {
	return d.transfer(Request{Op: driver.Write, Offset: offset, Data: p})
}

// WriteDurableAt is [Device.WriteAt] for data that must survive a power cut once the call has returned.
func (d *Device) WriteDurableAt(p []byte, offset int64) (int, error) {
	return d.transfer(Request{Op: driver.Write, Offset: offset, Data: p, Durable: true})
}

// Sync makes durable every change that had returned before it was called.
func (d *Device) Sync() error { return d.do(Request{Op: driver.Flush}) }

// Discard tells the device that the whole blocks within the range are no longer needed. Each may keep its
// data or lose it. If the controller has no such command, the error wraps [errors.ErrUnsupported].
func (d *Device) Discard(offset, length int64) error {
	return d.do(Request{Op: driver.Discard, Offset: offset, Length: length})
}

// WriteZeroes fills the range with zeros, by plain writes if the controller has no command for it.
func (d *Device) WriteZeroes(offset, length int64) error {
	return d.do(Request{Op: driver.WriteZeroes, Offset: offset, Length: length})
}

func (d *Device) transfer(r Request) (int, error) {
	if err := d.do(r); err != nil {
		return 0, err
	}
	return len(r.Data), nil
}

// Swap starts another driver, and gives it all new requests once it has answered its first event. The fallback
// finishes those of the old driver. After an error the old driver goes on, and the new one has been closed.
func (d *Device) Swap(next Driver) error {
	d.swapLock.Lock()
	defer d.swapLock.Unlock()
	var candidate *instance
	d.turn(func(c *core) { candidate = c.swap(next) })
	if candidate == nil {
		return errors.Join(d.Err(), next.close())
	}
	d.watcher.nudge()
	if <-candidate.started; candidate.startErr != nil {
		return fmt.Errorf("blockdev: the driver %s did not start: %w", candidate.program.Name, candidate.startErr)
	}
	return nil
}

// Close waits for the requests that were started, makes all changes durable, stops the mediator and delivers
// the last incidents. It returns the cause of any fail-stop. Later calls return the same.
func (d *Device) Close() error { return d.closeOnce() }

func (d *Device) close() error {
	d.inboxLock.Lock()
	d.closing = true
	d.inboxLock.Unlock()
	d.unreplied.Wait()

	err := d.Err()
	if err == nil && d.core.queue.defines(driver.Flush, false) {
		last := newCall(Request{Op: driver.Flush})
		d.enqueue(true, &last.Request)
		err = last.wait()
	}
	var running []*instance
	d.turn(func(c *core) {
		running = c.running
		err = errors.Join(err, c.mediator.Close())
	})
	close(d.watcher.quit)
	awaitExits(running, d.core.config.Patience)
	d.turn(func(*core) {
		close(d.incidents)
		d.incidents = nil
	})
	d.helpers.Wait()
	return err
}
