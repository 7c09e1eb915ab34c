package powercut

import (
	"fmt"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// VerifyOptions configures one verify phase.
type VerifyOptions struct {
	Signs Signs
	// DistrustFUA counts a FUA write as one that nothing promised to keep.
	DistrustFUA bool
	// RecordIsWhole says that the drive got no command that the record lacks.
	RecordIsWhole bool
}

// verifier reads back what one cut has left.
type verifier struct {
	VerifyOptions
	Result
	drive    *drive.Drive
	record   *Record
	layout   *layout
	reader   blockReader
	hasCache bool
}

// Verify reads back every block of which something was promised. It writes nothing.
func Verify(d *drive.Drive, record *Record, options VerifyOptions) (Result, error) {
	promised := d.Promised()
	v := &verifier{VerifyOptions: options, drive: d, record: record, layout: newLayout(promised, d.TestArea), hasCache: promised.VolatileCache}
	v.Interrupted.AtomicBlocks, v.WrittenBlocks = promised.AtomicBlocks, record.writtenBlocks+2*drive.GuardBlocks
	err := d.WithDisk(fence.Window{}, func(disk *direct.Disk) (err error) {
		v.reader.disk = disk
		if err = v.checkBlocks(); err == nil {
			v.Signs.after, err = drive.ReadHealth(disk)
		}
		return err
	})
	v.countInMessages()
	v.HealthBefore, v.Evidence = v.Signs.before, v.Signs.evidence(v.Unpromised.Lost+v.FUA.Lost > 0)
	return v.Result, err
}

func (v *verifier) checkBlocks() (err error) {
	v.Signs.before, err = readHealthNote(v.drive, v.reader.disk, v.record.Execution())
	if v.ReadyAt = v.drive.Clock.Now(); err != nil && !isMediaError(err) {
		return err
	}
	if v.Signs.before != nil {
		v.WrittenBlocks++
	}
	if v.record.header.version == 1 {
		v.reader.firstFormat = &direct.Pattern{Execution: v.record.Execution(), BlockBytes: v.drive.Geometry.BlockBytes}
		return v.checkFreshBlocks(v.record.writes, v.drive.TestArea)
	}
	v.WrittenBlocks += uint64(v.layout.regionBlocks + v.layout.history.Blocks)
	noteErr, notInCells := err, maps.Clone(v.record.writes)
	if err := v.checkRegion(notInCells); err != nil {
		return err
	}
	if err := v.checkFreshBlocks(notInCells, v.layout.fresh); err != nil {
		return err
	}
	if v.Signs.before == nil {
		v.addLostNote(healthNoteLBA(v.drive), "the health counters", noteErr)
	}
	return v.checkEarlierCycles()
}

// checkRegion checks the cells and the settled blocks of this cycle, and takes the cells' writes out of the map.
func (v *verifier) checkRegion(writes map[nvme.LBA][]sentWrite) error {
	region := v.record.header.region
	for i := range regionCells {
		cell := v.layout.cell(region, i)
		if err := v.checkWritten(cell, writes[cell.First], true); err != nil {
			return err
		}
		delete(writes, cell.First)
		v.Untouched.SettledBlocks++
		if err := v.checkUntouched(SettledData, v.layout.settledBlock(region, i), v.record.Execution(), initialFill); err != nil {
			return err
		}
	}
	return nil
}

// checkFreshBlocks checks the writes that were the only ones to their blocks.
func (v *verifier) checkFreshBlocks(writes map[nvme.LBA][]sentWrite, area fence.Window) error {
	for _, lba := range slices.Sorted(maps.Keys(writes)) {
		blocks := fence.Window{First: lba, Blocks: writes[lba][0].blocks}
		if !area.Holds(lba, blocks.Blocks) {
			return fmt.Errorf("the record has a write at LBA %d, where a write phase in this window makes none: give the window of the write phase", lba)
		}
		if err := v.checkWritten(blocks, writes[lba], false); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) checkEarlierCycles() error {
	h, err := readHistory(v.reader.disk, v.layout.history, v.record.header.fingerprint)
	if err != nil && !isMediaError(err) {
		return err
	}
	if h == nil || h.Regions[v.record.header.region].Execution != v.record.Execution() {
		v.addLostNote(v.layout.history.First, "the list of earlier data", err)
		return nil
	}
	for region, earlier := range h.Regions {
		if region == v.record.header.region || earlier.Execution == 0 {
			continue
		}
		before := v.Untouched.EarlierBlocks
		for part, blocks := range v.layout.dependable(region) {
			if earlier.Holds[part] == notKept {
				continue
			}
			v.Untouched.EarlierBlocks += uint64(blocks.Blocks)
			if err := v.checkUntouched(EarlierData, blocks, earlier.Execution, earlier.Holds[part]); err != nil {
				return err
			}
		}
		if v.Untouched.EarlierBlocks > before {
			v.Untouched.EarlierCuts++
		}
	}
	return nil
}

// addLostNote blames the loss of one of our own notes, which were flushed like any settled block.
func (v *verifier) addLostNote(lba nvme.LBA, what string, mediaError error) {
	if mediaError != nil {
		v.addLoss(Unreadable, lba, "gives a media error, in place of %s that Doorbell had flushed there", what)
	} else {
		v.addLoss(SettledData, lba, "no longer has %s that Doorbell had flushed there", what)
	}
}

// checkUntouched checks blocks that held one write when the write phase began, and that it did not address.
func (v *verifier) checkUntouched(kind LossKind, blocks fence.Window, execution uint64, number writeNumber) error {
	contents, err := v.reader.read(blocks)
	for i, c := range contents {
		lba, kind := blocks.First+nvme.LBA(i), kind
		switch {
		case c.isOf(execution, lba) && c.number == number:
			continue
		case c.condition == unreadable:
			kind = Unreadable
		case c.condition == whole && c.lba != lba:
			kind = MisplacedWrite
		}
		v.addLoss(kind, lba, "%s, in place of %v, which was flushed before the write phase and not addressed in it", c.describe(execution, lba), number)
	}
	return err
}
