package powercut

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// This file says what blocks may hold that were being written. The rules are those of
// the NVM Command Set Specification 1.0, section 2.1.4.2:
//
//   - A block holds its last durable write or any later one, and nothing else.
//   - A write within the atomic size is all there or not at all, whether it was
//     interrupted or was still in the cache.
//   - A longer write that was interrupted may leave anything in its blocks.
//
// Say that a cell got write 5, a flush, write 9, and write 14, which was in flight. If the cell is within
// the atomic size, it must be all 5, all 9 or all 14. If it is longer, it is not judged. Had 14 been
// confirmed, each of its blocks would have to be 5, 9 or 14.

// noWrite is older than every write.
const noWrite = -1

// promises has the numbers of the latest writes to some blocks, or noWrite.
type promises struct {
	// durable is later than flushed if a FUA write followed it.
	flushed, durable, interrupted int64
}

// tallyOf returns nil for a write that was not confirmed.
func (v *verifier) tallyOf(write sentWrite) *Tally {
	switch {
	case write.confirmedAs == 0:
		return nil
	case write.confirmedAs <= v.record.flushed || !v.hasCache:
		return &v.Flushed
	case write.fua && !v.DistrustFUA:
		return &v.FUA
	}
	return &v.Unpromised
}

func (v *verifier) promisesOf(writes []sentWrite, isCell bool) promises {
	p := promises{noWrite, noWrite, noWrite}
	if isCell {
		p.flushed, p.durable = int64(initialFill), int64(initialFill)
	}
	for _, write := range writes {
		switch number := int64(write.number); v.tallyOf(write) {
		case &v.Flushed:
			p.flushed, p.durable = number, number
		case &v.FUA:
			p.durable = number
		case nil:
			p.interrupted = number
		}
	}
	return p
}

// checkWritten checks blocks against the writes to them, each of which covered them all.
func (v *verifier) checkWritten(blocks fence.Window, writes []sentWrite, isCell bool) error {
	p, isAtomic := v.promisesOf(writes, isCell), blocks.Blocks <= v.layout.atomic
	for _, write := range writes {
		if write.blocks != blocks.Blocks {
			return errOtherLog
		} else if write.confirmedAs == 0 && !isAtomic {
			v.Interrupted.Longer++
		}
	}
	// Blocks that may hold anything are not even read, since a media error there would count against the drive.
	if v.mayHoldAnything(p, isCell, isAtomic) {
		return nil
	}
	contents, err := v.reader.read(blocks)
	if err != nil {
		return err
	}
	isSound := true
	for i, c := range contents {
		isSound = v.checkBlock(blocks.First+nvme.LBA(i), c, p) && isSound
	}
	if isSound && isCell && isAtomic {
		v.checkNotTorn(blocks, contents)
	}
	for _, write := range writes {
		v.countWrite(write, blocks, contents)
	}
	return nil
}

func (v *verifier) mayHoldAnything(p promises, isCell, isAtomic bool) bool {
	switch {
	case isCell:
		// The lost tail of a record may have had a write to any cell.
		return !isAtomic && (p.interrupted > p.flushed || !v.RecordIsWhole)
	case v.record.header.version == 1:
		// It has no cells, so only the loss of these blocks can show that the cut was real.
		return p.interrupted != noWrite
	}
	// Fresh blocks may go back to what an interrupted write of an earlier cycle left.
	return p.durable == noWrite
}

// checkBlock reports whether the block holds what it may.
func (v *verifier) checkBlock(lba nvme.LBA, c content, p promises) bool {
	execution := v.record.Execution()
	isOurs, isMisplaced := c.isOf(execution, lba), c.condition == whole && c.lba != lba
	var kind LossKind
	switch {
	case isOurs && int64(c.number) >= p.durable:
		return true
	// Fresh blocks may still hold whatever they held before, but that is no data of this cycle.
	case isMisplaced && (p.flushed != noWrite || c.execution == execution):
		v.addLoss(MisplacedWrite, lba, "%s", c.describe(execution, lba))
		return false
	case p.durable == noWrite:
		return true
	case c.condition == unreadable:
		kind = Unreadable
	case p.flushed == noWrite || isOurs && int64(c.number) >= p.flushed:
		kind = FUAWrite
	case c.condition == whole:
		kind = OlderData
	case c.condition == partial:
		kind = TornBlock
	case p.interrupted > p.durable:
		v.addLoss(Garbage, lba, "%s, which is neither the old data nor that of the interrupted %v", c.describe(execution, lba), writeNumber(p.interrupted))
		return false
	default:
		kind = FlushedWrite
	}
	promised, how := p.flushed, "as flushed"
	if kind == FUAWrite || p.flushed == noWrite {
		promised, how = p.durable, "with FUA"
	}
	if v.record.header.version == 1 {
		v.addLoss(kind, lba, "%s, though the drive had confirmed a write to it %s", c.describe(execution, lba), how)
	} else {
		v.addLoss(kind, lba, "%s, though the drive had confirmed %v %s", c.describe(execution, lba), writeNumber(promised), how)
	}
	return false
}

func (v *verifier) checkNotTorn(cell fence.Window, contents []content) {
	newest := initialFill
	for _, c := range contents {
		newest = max(newest, c.number)
	}
	for _, c := range contents {
		if c.number != newest {
			v.addLoss(TornWrite, c.lba, "holds %v, though other blocks of the %d at LBA %d hold %v, and the atomic size is %d",
				c.number, cell.Blocks, cell.First, newest, v.Interrupted.AtomicBlocks)
		}
	}
}

// countWrite counts a write as lost unless each of its blocks holds it or a later one.
func (v *verifier) countWrite(write sentWrite, blocks fence.Window, contents []content) {
	lba := blocks.First
	for _, c := range contents {
		if !c.isOf(v.record.Execution(), lba) || c.number < write.number {
			break
		}
		lba++
	}
	survived := lba == blocks.End()
	if tally := v.tallyOf(write); tally != nil {
		if tally.Writes++; !survived {
			if tally.Lost++; tally.Lost == 1 {
				tally.FirstLost = lba
			}
		}
	} else if blocks.Blocks <= v.layout.atomic {
		if v.Interrupted.Atomic++; survived && contents[0].number == write.number {
			v.Interrupted.Applied++
		}
	}
}
