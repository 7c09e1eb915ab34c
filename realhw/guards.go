package realhw

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/check"
)

// guardBlocks lie at each end of the window, where the fence lets no test reach.
// They show that it held, and that the drive kept to the blocks it was told.
const guardBlocks = 64

func (b *bench) guards() [2]nvme.LBA { return [2]nvme.LBA{b.window.First, b.field.End()} }

func (b *bench) postGuards(execution uint64) error {
	pattern, data := direct.Pattern{Execution: execution, BlockBytes: b.geometry.BlockBytes}, make([]byte, guardBlocks*b.geometry.BlockBytes)
	return b.withDisk(b.window, func(disk *direct.Disk) error {
		for _, lba := range b.guards() {
			pattern.Fill(data, lba)
			if err := disk.Write(lba, data); err != nil {
				return fmt.Errorf("writing the guard blocks: %w", err)
			}
		}
		return disk.Flush()
	})
}

func (b *bench) verifyGuards(execution uint64) error {
	if b.fence == nil {
		return errors.New("the guard blocks could not be verified")
	}
	pattern, data := direct.Pattern{Execution: execution, BlockBytes: b.geometry.BlockBytes}, make([]byte, guardBlocks*b.geometry.BlockBytes)
	return b.withDisk(fence.Window{}, func(disk *direct.Disk) error {
		for _, lba := range b.guards() {
			if err := disk.Read(lba, data); err != nil {
				return fmt.Errorf("reading the guard blocks: %w", err)
			}
			if wrong, found := pattern.FirstWrong(data, lba); found {
				b.drive.Guards = GuardsDamaged
				b.report.violate(Violation{
					Check: CheckGuards, Blame: check.BlameDevice,
					Message: fmt.Sprintf("the guard block at LBA %d does not hold what was written and flushed, and no later command addressed it", wrong),
				})
				return nil
			}
		}
		if b.drive.Guards == "" {
			b.drive.Guards = GuardsWhole
		}
		return nil
	})
}
