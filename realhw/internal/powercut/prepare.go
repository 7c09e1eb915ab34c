package powercut

import (
	"fmt"

	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

// prepare writes and flushes all that the cut must not touch: the guard blocks, the initial fill of
// a region, the history and the health note. It returns the region.
func prepare(d *drive.Drive, l *layout, guards direct.Pattern, startsAfresh bool) (region int, err error) {
	if err := d.WriteGuards(guards); err != nil {
		return 0, err
	}
	err = d.WithDisk(d.TestArea, func(disk *direct.Disk) error {
		h := &history{Format: historyFormat, Fingerprint: fingerprint(d)}
		if !startsAfresh {
			if err := h.resume(disk, l); err != nil {
				return fmt.Errorf("reading what earlier cuts left: %w", err)
			}
		}
		region = int(h.Current)
		h.Regions[region].Execution = guards.Execution

		blocks := l.region(region)
		data := make([]byte, int(blocks.Blocks)*guards.BlockBytes)
		stamp{guards.Execution, initialFill, blocks.First}.fill(data, guards.BlockBytes)
		if err := disk.Write(blocks.First, data); err != nil {
			return fmt.Errorf("writing the initial fill: %w", err)
		}
		if err := h.write(disk, l.history); err != nil {
			return fmt.Errorf("writing the list of earlier data: %w", err)
		}
		if err := writeHealthNote(d, disk, guards.Execution); err != nil {
			return err
		}
		return disk.Flush()
	})
	return region, err
}
