package drive

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// GuardBlocks is the number of blocks at each end of the window that the fence lets no test reach.
// If they are unchanged afterwards, the fence held and the drive wrote only where it was told.
const GuardBlocks = 64

// NewPattern returns data that differs from that of every earlier use of the drive, but for a chance of 1 in 2^31.
// The low half of its Execution is zero, so that callers can count runs or requests in it.
func (d *Drive) NewPattern() direct.Pattern {
	return direct.Pattern{Execution: uint64(rand.Uint32()|1) << 32, BlockBytes: d.Geometry.BlockBytes}
}

func (d *Drive) guardStarts() [2]nvme.LBA { return [2]nvme.LBA{d.Window.First, d.TestArea.End()} }

// WriteGuards fills the guard blocks with a pattern, and flushes them.
func (d *Drive) WriteGuards(pattern direct.Pattern) error {
	data := make([]byte, GuardBlocks*pattern.BlockBytes)
	return d.WithDisk(d.Window, func(disk *direct.Disk) error {
		for _, lba := range d.guardStarts() {
			pattern.Fill(data, lba)
			if err := disk.Write(lba, data); err != nil {
				return fmt.Errorf("writing the guard blocks: %w", err)
			}
		}
		return disk.Flush()
	})
}

// FindDamagedGuard returns the first guard block that does not hold the pattern, if there is one.
func (d *Drive) FindDamagedGuard(pattern direct.Pattern) (lba nvme.LBA, found bool, err error) {
	if d.Fence == nil {
		return 0, false, errors.New("the guard blocks could not be verified, because the drive is not connected")
	}
	data := make([]byte, GuardBlocks*pattern.BlockBytes)
	err = d.WithDisk(fence.Window{}, func(disk *direct.Disk) error {
		for _, start := range d.guardStarts() {
			if err := disk.Read(start, data); err != nil {
				return fmt.Errorf("reading the guard blocks: %w", err)
			}
			if lba, found = pattern.FirstWrong(data, start); found {
				break
			}
		}
		return nil
	})
	return lba, found, err
}
