package realhw

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/realhw/internal/signature"
)

// MinWindowBlocks is the smallest window, guards included.
const MinWindowBlocks = 4096

// open makes sure that the drive is the one meant and holds nothing of value. The fence passes no write meanwhile.
func (b *bench) open() error {
	if err := b.connection.open(); err != nil {
		return err
	}
	if identify.HasOtherCommandSets(b.connection.bus) {
		if err := b.checkNamespace(); err != nil {
			return err
		}
	}
	b.fence = b.newFence()
	disk, err := direct.Open(b.fence, b.clock, b.Namespace)
	if err != nil {
		return b.explainNamespace(err)
	}
	b.geometry = disk.Geometry()
	err = b.confirmDrive(b.geometry.Serial)
	if err == nil {
		err = b.chooseWindow()
	}
	if err == nil {
		b.allow(fence.Window{Blocks: b.geometry.Capacity}, fence.Window{})
		err = b.refuseVolumes(disk)
	}
	if err == nil {
		b.describe()
		b.drive.Before = readLogs(disk)
		b.firstHealth = b.drive.Before.Health
		if b.Workload != nil {
			err = b.suit(&b.profile)
		}
	}
	return errors.Join(err, unavailable(disk.Close()))
}

// confirmDrive takes the serial number that Identify gave.
func (b *bench) confirmDrive(serial string) error {
	if err := b.connection.checkSerial(serial); err != nil {
		return err
	}
	return b.connection.refuseOtherPorts(b.identity.Subsystem)
}

// reopen does the same after a power cut, when another drive may be in its place.
func (b *bench) reopen() error {
	b.fence = nil
	if err := b.connection.reopen(b.ctx); err != nil {
		return err
	}
	found := b.newFence()
	disk, err := direct.Open(found, b.clock, b.Namespace)
	if err != nil {
		return err
	}
	if err = b.confirmDrive(disk.Geometry().Serial); err == nil && disk.Geometry() != b.geometry {
		err = fmt.Errorf("the drive came back changed: it was %+v and is %+v", b.geometry, disk.Geometry())
	}
	if err = errors.Join(err, disk.Close()); err == nil {
		b.fence = found
	}
	return err
}

func (b *bench) chooseWindow() error {
	whole := fence.Window{Blocks: b.geometry.Capacity}
	b.window = fence.Window{First: b.First, Blocks: cmp.Or(b.Blocks, whole.Blocks-min(nvme.Blocks(b.First), whole.Blocks))}
	if !whole.Holds(b.window.First, b.window.Blocks) || b.window.Blocks < MinWindowBlocks {
		return fmt.Errorf("the window of %d blocks at LBA %d must have %d or more, within the namespace's %d",
			b.window.Blocks, b.window.First, MinWindowBlocks, whole.Blocks)
	}
	b.field = fence.Window{First: b.window.First + guardBlocks, Blocks: b.window.Blocks - 2*guardBlocks}
	return nil
}

func (b *bench) refuseVolumes(disk *direct.Disk) error {
	if b.Overwrite {
		return nil
	}
	matches, err := signature.Find(disk, int64(b.geometry.Capacity)*int64(b.geometry.BlockBytes))
	if err != nil {
		return unavailable(fmt.Errorf("looking for a partition table or a file system: %w", err))
	}
	if len(matches) > 0 {
		return fmt.Errorf("in %v the drive holds %s; add --overwrite if that may be destroyed", b.describeNamespace(b.Namespace), strings.Trim(fmt.Sprint(matches), "[]"))
	}
	return nil
}
