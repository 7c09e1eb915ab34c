package drive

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

// MinWindowBlocks is the smallest window, guard blocks included.
const MinWindowBlocks = 4096

// open makes sure that the drive is the one that the user meant, and that it holds
// nothing of value. The fence passes no write meanwhile.
func (d *Drive) open() error {
	if err := d.connect(); err != nil {
		return err
	}
	if identify.HasOtherCommandSets(d.bus) {
		if err := d.checkNamespaceKind(); err != nil {
			return err
		}
	}
	d.Fence = d.newFence()
	disk, err := direct.Open(d.ctx, d.Fence, d.Clock, d.target.Namespace)
	if err != nil {
		return d.explainOpenFailure(err)
	}
	d.Geometry = disk.Geometry()
	err = d.confirmIdentity(d.Geometry.Serial)
	if err == nil {
		err = d.chooseWindow()
	}
	if err == nil {
		d.allow(fence.Window{Blocks: d.Geometry.Capacity}, fence.Window{})
		err = d.checkNoVolumes(disk)
	}
	if err == nil {
		d.Profile, d.FirstLogs = d.makeProfile(), ReadLogs(disk)
		d.Facts = d.readFacts(disk)
	}
	if closeErr := disk.Close(); closeErr != nil {
		return errors.Join(err, UnavailableError{closeErr})
	}
	return err
}

func (d *Drive) newFence() *fence.Fence { return fence.New(d.identity.Wrap(d.bus), &d.Meter) }

// confirmIdentity repeats the checks of takeController with what the drive itself said in Identify.
func (d *Drive) confirmIdentity(serial string) error {
	if err := d.checkSerial(serial); err != nil {
		return err
	}
	return d.checkOtherPorts(d.identity.Subsystem)
}

// Reconnect opens the drive again after a power cut, and makes sure that it is still the same one.
func (d *Drive) Reconnect() error {
	if err := d.rediscover(); err != nil {
		return err
	}
	unconfirmed := d.newFence()
	disk, err := direct.Open(d.ctx, unconfirmed, d.Clock, d.target.Namespace)
	if err != nil {
		return err
	}
	if err = d.confirmIdentity(disk.Geometry().Serial); err == nil && disk.Geometry() != d.Geometry {
		err = fmt.Errorf("the drive came back changed, so it is left alone: it was %+v and is %+v", d.Geometry, disk.Geometry())
	}
	if err = errors.Join(err, disk.Close()); err == nil {
		d.Fence = unconfirmed
	}
	return err
}

func (d *Drive) chooseWindow() error {
	whole, first := fence.Window{Blocks: d.Geometry.Capacity}, d.target.First
	d.Window = fence.Window{First: first, Blocks: cmp.Or(d.target.Blocks, whole.Blocks-min(nvme.Blocks(first), whole.Blocks))}
	if !whole.Holds(first, d.Window.Blocks) || d.Window.Blocks < MinWindowBlocks {
		return fmt.Errorf("the window of %d blocks at LBA %d must have at least %d blocks and lie within the namespace's %d; change --first-lba or --blocks",
			d.Window.Blocks, first, MinWindowBlocks, whole.Blocks)
	}
	d.TestArea = fence.Window{First: first + GuardBlocks, Blocks: d.Window.Blocks - 2*GuardBlocks}
	return nil
}

func (d *Drive) checkNoVolumes(disk *direct.Disk) error {
	if d.target.Overwrite {
		return nil
	}
	matches, err := signature.Find(disk, int64(d.Geometry.Capacity)*int64(d.Geometry.BlockBytes))
	if err != nil {
		return UnavailableError{fmt.Errorf("looking for a partition table or a file system: %w; nothing was written", err)}
	}
	if len(matches) > 0 {
		return fmt.Errorf("in %v the drive holds %s; add --overwrite if that may be destroyed", d.DescribeNamespace(d.target.Namespace), strings.Trim(fmt.Sprint(matches), "[]"))
	}
	return nil
}
