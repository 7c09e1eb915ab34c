// Package image is an NVMe controller whose blocks are in a raw image file: byte N of the
// namespace is byte N of the file. The controller is that of package model. It needs Linux.
//
// The kernel's page cache is its volatile cache. A write that has completed survives the
// process, and one that a flush or FUA has covered survives the machine.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	maxTransferBytes = 1 << 20
	// maxDiscardBytes keeps one discard well within a command timeout, even where zeros must be written.
	maxDiscardBytes = 256 << 20
)

// Config says how to open an image. The zero Config opens a file that exists, in blocks of 512 bytes.
type Config struct {
	// BlockBytes is a power of two from 512 to 4096. 0 means 512.
	BlockBytes int
	// SizeBytes, unless 0, creates a missing file, sparse and for its owner only. A file that exists must have this size.
	SizeBytes int64
	// OnError, if set, gets the file's error before the commands that it fails complete. Calls come one
	// at a time, on goroutines of the device. It must return soon, and must not call Close.
	OnError func(error)
}

// Device is a controller over an image. It implements [device.Interrupter].
//
// After a sync has failed, or the file was found to have shrunk, the device no longer knows
// what the file holds. Every command then fails, until the image is opened again.
type Device struct {
	interrupts chan struct{}

	// mutex guards the controller, isClosed and the backend's queues.
	mutex      sync.Mutex
	controller *model.Controller
	backend    backend
	isClosed   bool
}

var _ device.Interrupter = (*Device)(nil)

// Open locks the image and returns a disabled controller. It never changes the size of a file that
// exists. It refuses an image that is open already, in any process, or that QEMU is using.
func Open(path string, config Config) (*Device, error) {
	config.BlockBytes = cmp.Or(config.BlockBytes, 512)
	file, sizeBytes, err := openFile(path, config)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", path, err)
	}
	return newDevice(file, path, sizeBytes, config)
}

func newDevice(file storage, path string, sizeBytes int64, config Config) (*Device, error) {
	controller, err := model.New(model.Config{
		BlockBytes:       config.BlockBytes,
		Capacity:         nvme.Blocks(sizeBytes / int64(config.BlockBytes)),
		MaxTransferPages: maxTransferBytes / device.PageBytes,
		MaxDiscard:       nvme.Blocks(maxDiscardBytes / config.BlockBytes),
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("image %s: %w", path, err), file.close())
	}
	d := &Device{controller: controller, interrupts: make(chan struct{}, 1)}
	d.backend = backend{file: file, path: path, onError: config.OnError, mutex: &d.mutex, finish: d.finish, clock: device.SystemClock()}
	d.backend.worker = d.backend.work
	controller.Attach(&d.backend)
	return d, nil
}

// finish completes a task from a worker, which holds the mutex.
func (d *Device) finish(task *model.Task, status nvme.Status) {
	if d.isClosed {
		return
	}
	d.controller.Finish(task, status)
	select {
	case d.interrupts <- struct{}{}:
	default:
	}
}

// Interrupts implements [device.Interrupter].
func (d *Device) Interrupts() <-chan struct{} { return d.interrupts }

// ReadRegister implements [device.Bus]. After Close it gives all ones.
func (d *Device) ReadRegister(register device.Register) uint32 {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.isClosed {
		return ^uint32(0)
	}
	return d.controller.ReadRegister(register)
}

// WriteRegister implements [device.Bus]. Commands that need not wait for storage may complete before it returns.
func (d *Device) WriteRegister(register device.Register, value uint32) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if !d.isClosed {
		d.backend.inlineBytes = 0
		d.controller.WriteRegister(register, value)
	}
}

// Map implements [device.Bus].
func (d *Device) Map(memory []byte, access device.Access) (device.IOVA, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.isClosed {
		return 0, d.backend.describe(fs.ErrClosed)
	}
	return d.controller.Map(memory, access)
}

// Unmap implements [device.Bus]. A command that is running keeps its memory until it completes or a reset has ended.
func (d *Device) Unmap(address device.IOVA) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.controller.Unmap(address)
}

// Close waits for the commands that are running, syncs the file and unlocks it. It posts no more completions.
// It returns an error if a completed write may not be durable. A second call does nothing.
func (d *Device) Close() error {
	d.mutex.Lock()
	wasClosed := d.isClosed
	d.isClosed = true
	d.mutex.Unlock()
	if wasClosed {
		return nil
	}
	return d.backend.close()
}
