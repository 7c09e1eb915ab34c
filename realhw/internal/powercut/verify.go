package powercut

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// Result is what survived one cut. The counts are as in realhw.Cycle.
type Result struct {
	Flushed, FUA, Unpromised Tally
	// Evidence describes the strongest sign that the drive lost power, and is empty if there is none.
	Evidence string
	// HealthBefore has the counters that the write phase left on the drive, or is nil if they are gone.
	HealthBefore *drive.Health
}

// Tally has the fields of realhw.Tally.
type Tally struct {
	Writes, Lost uint64
	FirstLost    nvme.LBA
}

// Verify reads back every write that the drive confirmed. It writes nothing.
// With distrustFUA, a FUA write counts as one that nothing promised to keep.
func Verify(d *drive.Drive, record *Record, signs Signs, distrustFUA bool) (result Result, err error) {
	pattern := direct.Pattern{Execution: record.Execution, BlockBytes: d.Geometry.BlockBytes}
	err = d.WithDisk(fence.Window{}, func(disk *direct.Disk) (err error) {
		for i, write := range record.writes {
			if !d.TestArea.Holds(write.lba, write.blocks) {
				return fmt.Errorf("the record has a write at LBA %d, outside the window: give the window of the write phase", write.lba)
			}
			tally := &result.Unpromised
			if i < record.flushed || !d.Geometry.VolatileCache {
				tally = &result.Flushed
			} else if write.fua && !distrustFUA {
				tally = &result.FUA
			}
			if err := tally.readBack(disk, pattern, write); err != nil {
				return err
			}
		}
		if signs.before, err = readHealthNote(d, disk, record.Execution); err == nil {
			signs.after, err = drive.ReadHealth(disk)
		}
		return err
	})
	result.HealthBefore, result.Evidence = signs.before, signs.evidence(result.Unpromised.Lost+result.FUA.Lost > 0)
	return result, err
}

func (t *Tally) readBack(disk *direct.Disk, pattern direct.Pattern, write confirmedWrite) error {
	data := make([]byte, int(write.blocks)*pattern.BlockBytes)
	if err := ignoreMediaError(disk.Read(write.lba, data)); err != nil {
		return err
	}
	t.Writes++
	if wrong, lost := pattern.FirstWrong(data, write.lba); lost {
		if t.Lost++; t.Lost == 1 {
			t.FirstLost = wrong
		}
	}
	return nil
}

// ignoreMediaError lets a block that the media cannot give back count as lost, like
// any other that does not hold its data. No other status says anything about the data.
func ignoreMediaError(err error) error {
	const mediaErrorType = 2
	if failure, failed := errors.AsType[*direct.StatusError](err); failed && failure.Status>>8 == mediaErrorType {
		return nil
	}
	return err
}
