// Package drive opens one NVMe drive for destructive tests, and keeps them to the
// blocks that its owner gave up.
//
// [Use] writes nothing, and does not call its work function, until it has ruled out each of these:
//
//   - The serial number that the user gave as consent is not this drive's.
//   - The drive is in use, through this controller or another one (see package pci).
//   - The namespace is inactive, or is not of plain blocks.
//   - The window does not fit in the namespace.
//   - The namespace holds a partition table or a volume, unless the user allowed that (see package signature).
//
// From then on the only way to the drive is [Drive.Fence]:
//
//	tests → fence → identify → VFIO → controller
//
// The fence keeps tests inside [Drive.TestArea], which is the window without the guard
// blocks at its ends. This package reports facts, and package realhw decides the verdict.
package drive

import (
	"context"
	"errors"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Target has the fields of realhw.Target, which documents them.
type Target struct {
	Device, Serial  string
	Namespace       nvme.Namespace
	Bind, Overwrite bool
	First           nvme.LBA
	Blocks          nvme.Blocks
	CapBytes        uint64
	Bus             device.Bus
}

// Drive is a drive that has passed every refusal, and may be written to.
type Drive struct {
	Clock device.Clock
	// Fence is nil from [Drive.Disconnect] until [Drive.Reconnect] has confirmed the drive again.
	Fence *fence.Fence
	// Meter counts across all connections.
	Meter    fence.Meter
	Geometry adapter.Geometry
	// Profile describes the drive to the simulator.
	Profile scenario.Profile
	// Window is what the user gave up, and TestArea is the part between its guard blocks.
	Window, TestArea fence.Window
	// FirstLogs were read before anything was written.
	FirstLogs Logs
	Facts     Facts
	// Unresponsive is set by a test that finds that the drive has stopped answering.
	Unresponsive bool

	ctx      context.Context
	target   Target
	identity identify.Drive
	connection
}

// UnavailableError says that the machine lacks something or that the drive does not
// work. Any other error from opening a drive is a refusal.
type UnavailableError struct{ error }

func (e UnavailableError) Unwrap() error { return e.error }

// Use opens the drive, calls work, and gives the controller back to its kernel
// driver, even after a panic. The drive seems to lack the hidden commands.
func Use(ctx context.Context, target Target, clock device.Clock, hidden nvme.OptionalCommands, work func(*Drive) error) (err error) {
	d := &Drive{Clock: clock, Meter: fence.Meter{CapBytes: target.CapBytes}, ctx: ctx, target: target, identity: identify.Drive{Hidden: hidden}}
	defer func() { err = errors.Join(err, d.release()) }()
	if err := d.open(); err != nil {
		return err
	}
	return work(d)
}

// CanContinue reports whether there is any point in starting another test.
func (d *Drive) CanContinue() bool { return d.ctx.Err() == nil && !d.Meter.Capped && !d.Unresponsive }

// WithDisk brings the controller up for direct I/O, and halts it afterwards. The
// work may read the whole window, and may write only the given part of it.
func (d *Drive) WithDisk(writable fence.Window, work func(*direct.Disk) error) error {
	d.allow(d.Window, writable)
	defer d.allow(d.TestArea, d.TestArea)
	disk, err := direct.Open(d.ctx, d.Fence, d.Clock, d.target.Namespace)
	if err != nil {
		return err
	}
	return errors.Join(work(disk), disk.Close())
}

// AllowWindow lets the fence pass any I/O within the whole window, for a user that writes no guard blocks.
func (d *Drive) AllowWindow() { d.allow(d.Window, d.Window) }

func (d *Drive) allow(readable, writable fence.Window) {
	g := &d.Geometry
	d.Fence.Policy = fence.Policy{
		Namespace: d.target.Namespace, BlockBytes: g.BlockBytes, Capacity: g.Capacity,
		Readable: readable, Writable: writable, MaxTransfer: g.MaxTransfer, MaxZeroes: g.MaxZeroes,
	}
	if g.MaxZeroes == 0 {
		d.Fence.Policy.Lacks |= nvme.HasWriteZeroes
	}
	if g.MaxDiscard == 0 {
		d.Fence.Policy.Lacks |= nvme.HasDatasetManagement
	}
}
