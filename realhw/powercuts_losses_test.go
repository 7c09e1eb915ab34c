package realhw

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// These places follow from an atomic size of 8 blocks.
const (
	lossAtomic = 8
	// firstCell is overwritten in the first cycle, and is earlier data in the second.
	firstCell    nvme.LBA = guardBlocks
	firstSettled          = firstCell + lossAtomic
	// From freshBlocks on, no block is written twice.
	freshBlocks nvme.LBA = 6000
)

// culprit is a drive that commits one kind of loss, in the last of its cuts.
type culprit struct {
	name, kind string
	loss       func(Losses) Loss
	// Odd seeds test FUA.
	seed uint64
	cuts int
	// corrupt installs the fault. It sets victim, now or when the fault strikes.
	corrupt func(d *slowDrive, victim *nvme.LBA)
}

// lieOnce has the drive tell a lie about the first write that matches.
func lieOnce(lie model.Lie, offset nvme.LBA, matches func(*slowDrive, *nvme.Command) bool) func(*slowDrive, *nvme.LBA) {
	return func(d *slowDrive, victim *nvme.LBA) {
		d.losePower = func() { d.model.PowerCut(0, 0) }
		d.lie = func(c *nvme.Command) model.Lie {
			if *victim != 0 || !matches(d, c) {
				return 0
			}
			*victim = c.LBA() + offset
			return lie
		}
	}
}

// damageAtCut has the last cut replace a block. The function is called before the power goes, and returns the new data.
func damageAtCut(cuts int, choose func(d *slowDrive) (nvme.LBA, []byte)) func(*slowDrive, *nvme.LBA) {
	return func(d *slowDrive, victim *nvme.LBA) {
		d.losePower = func() {
			lba, data := choose(d)
			if d.model.PowerCut(0, 0); len(d.heldAtCuts) == cuts {
				*victim = lba
				d.damage(map[nvme.LBA][]byte{lba: data})
			}
		}
	}
}

// revert has the last cut take the first cell back to what it held before its first overwrite.
func revert(cuts int) func(*slowDrive, *nvme.LBA) {
	return func(d *slowDrive, victim *nvme.LBA) {
		var initial []byte
		d.lie = func(*nvme.Command) model.Lie {
			if initial == nil {
				initial = d.block(firstCell + 2)
			}
			return 0
		}
		damageAtCut(cuts, func(*slowDrive) (nvme.LBA, []byte) { return firstCell + 2, initial })(d, victim)
	}
}

// tear has the model, whose real atomic size is one block, apply a part of a write in flight.
func tear(pattern uint64, offset nvme.LBA) func(*slowDrive, *nvme.LBA) {
	return func(d *slowDrive, victim *nvme.LBA) {
		d.losePower = func() {
			for _, c := range d.waitingWrites(lossAtomic, lossAtomic) {
				if *victim == 0 && d.model.Execute(c.ID(), model.Execution{Status: nvme.StatusPowerLoss, Pattern: pattern}) {
					*victim = c.LBA() + offset
				}
			}
			d.model.PowerCut(^uint64(0), 0)
		}
	}
}

func makeUnreadable(lba nvme.LBA) func(*slowDrive, *nvme.LBA) {
	return damageAtCut(1, func(d *slowDrive) (nvme.LBA, []byte) { return lba, d.rotten() })
}

var garbage = bytes.Repeat([]byte{0xa5}, 512)

var culprits = []culprit{
	{"drops a write", "flushed write lost", func(l Losses) Loss { return l.FlushedWrite }, 2, 1,
		lieOnce(model.DropWrite, 0, func(_ *slowDrive, c *nvme.Command) bool { return c.LBA() >= freshBlocks })},
	{"ignores FUA", "FUA write lost", func(l Losses) Loss { return l.FUAWrite }, 1, 1,
		lieOnce(model.IgnoreFUA, 0, func(d *slowDrive, c *nvme.Command) bool { return c.LBA() >= freshBlocks && c.FUA() && d.writes > 750 })},
	{"forgets overwrites", "return to older data", func(l Losses) Loss { return l.OlderData }, 2, 1, revert(1)},
	{"applies three blocks of eight", "torn atomic write", func(l Losses) Loss { return l.TornWrite }, 2, 1, tear(0b0111, 3)},
	{"applies half of a block", "torn block", func(l Losses) Loss { return l.TornBlock }, 2, 1, tear(1<<63|0xff, 0)},
	{"leaves garbage", "garbage after an atomic write", func(l Losses) Loss { return l.Garbage }, 2, 1,
		damageAtCut(1, func(d *slowDrive) (nvme.LBA, []byte) { return d.waitingWrites(1, 1)[0].LBA(), garbage })},
	{"flips a bit next door", "settled data damaged", func(l Losses) Loss { return l.SettledData }, 2, 1,
		damageAtCut(1, func(d *slowDrive) (nvme.LBA, []byte) {
			data := d.block(firstSettled)
			data[300] ^= 1
			return firstSettled, data
		})},
	{"loses our note", "settled data damaged", func(l Losses) Loss { return l.SettledData }, 2, 1,
		damageAtCut(1, func(*slowDrive) (nvme.LBA, []byte) { return 1<<20 - guardBlocks - 1, garbage })},
	{"spoils old data", "earlier cycle's data damaged", func(l Losses) Loss { return l.EarlierData }, 2, 4,
		damageAtCut(4, func(*slowDrive) (nvme.LBA, []byte) { return firstSettled, garbage })},
	{"forgets the overwrites of the cycle before", "earlier cycle's data damaged", func(l Losses) Loss { return l.EarlierData }, 2, 2, revert(2)},
	{"writes one block further on", "misplaced write", func(l Losses) Loss { return l.MisplacedWrite }, 2, 1,
		lieOnce(model.MisdirectWrite, 1, func(_ *slowDrive, c *nvme.Command) bool { return c.Blocks() == 1 })},
	{"writes into an earlier cycle's data", "misplaced write", func(l Losses) Loss { return l.MisplacedWrite }, 2, 2,
		damageAtCut(2, func(d *slowDrive) (nvme.LBA, []byte) { return firstCell + 1, d.block(d.waitingWrites(1, 1)[0].LBA()) })},
	{"cannot read a written block", "unreadable block", func(l Losses) Loss { return l.Unreadable }, 2, 1, makeUnreadable(firstCell + 5)},
	{"cannot read a settled block", "unreadable block", func(l Losses) Loss { return l.Unreadable }, 2, 1, makeUnreadable(firstSettled)},
}

// waysToCut return the report of the last cut, at least.
var waysToCut = map[string]func(d *slowDrive, config Config) *Report{
	"in one process": func(d *slowDrive, config Config) *Report {
		report, _ := mustRun(d.t, config)
		return report
	},
	"in two phases": func(d *slowDrive, config Config) (report *Report) {
		for range config.PowerCuts {
			report = d.cutInTwoPhases(config, wholeRecord)
			config.FirstSeed++
		}
		return report
	},
}

func TestEachKindOfLossIsBlamedByName(t *testing.T) {
	t.Parallel()
	for _, c := range culprits {
		for way, cut := range waysToCut {
			t.Run(c.name+" "+way, func(t *testing.T) {
				var victim nvme.LBA
				drive := newSlowDrive(t, 1, model.Config{}, lossAtomic)
				config := drive.config(c.seed)
				config.PowerCuts, config.Overwrite = c.cuts, true
				c.corrupt(drive, &victim)
				report := cut(drive, config)
				require.NotZero(t, victim)
				require.Equal(t, sim.Violation, report.Verdict)

				cuts, named := report.Drives[0].PowerCuts, fmt.Sprintf("%s: LBA %d ", c.kind, victim)
				losses := cuts[len(cuts)-1].Losses
				require.Equal(t, []Loss{c.loss(losses)}, losses.List(), "that kind and no other")
				assert.Equal(t, victim, c.loss(losses).FirstLBA)
				assert.Contains(t, report.findViolation(check.Durability, check.BlameDevice).Message, named)
				assert.Contains(t, string(printed(t, WriteText, report)), "  loss          "+named)
				assert.Equal(t, c.kind == "FUA write lost", readProfile(t, report.Drives[0]).DistrustFUA)
			})
		}
	}
}

func TestTheSameTearsAreLegalBeyondTheAtomicSize(t *testing.T) {
	for _, pattern := range []uint64{0b0111, 1<<63 | 0xff} {
		var victim nvme.LBA
		drive := newSlowDrive(t, 1, model.Config{BlockBytes: 4096, MaxTransferPages: lossAtomic}, lossAtomic-1)
		tear(pattern, 0)(drive, &victim)
		config := drive.config(2)
		config.PowerCuts = 1
		report, _ := mustRun(t, config)
		require.NotZero(t, victim)
		assert.Equal(t, sim.Pass, report.Verdict)
	}
}

func TestTheControllersAtomicSizeCountsTheSmallestBlocks(t *testing.T) {
	for blockBytes, want := range map[int]nvme.Blocks{512: lossAtomic, 4096: 1} {
		var victim nvme.LBA
		drive := newSlowDrive(t, 1, model.Config{BlockBytes: blockBytes}, 0)
		drive.onAdmin = onIdentify(nvme.CNSController, func(reply []byte) { reply[528] = lossAtomic - 1 })
		tear(0b0111, 0)(drive, &victim)
		config := drive.config(2)
		config.PowerCuts = 1
		report, _ := mustRun(t, config)
		cut := report.Drives[0].PowerCuts[0]
		assert.Equal(t, want, cut.Interrupted.AtomicBlocks)
		assert.Equal(t, want == lossAtomic, cut.Losses.TornWrite.Blocks > 0)
	}
}

func TestAFailedWriteMustBeAtomicToo(t *testing.T) {
	drive := newSlowDrive(t, 1, model.Config{}, lossAtomic)
	drive.failingWrites, drive.losePower = 60, func() { drive.model.PowerCut(^uint64(0), 0) }
	config := drive.config(2)
	config.PowerCuts = 1
	_, d := mustRun(t, config)
	assert.NotZero(t, d.PowerCuts[0].Losses.TornWrite.Blocks)
}

func TestATearIsFoundWhenTheRecordLacksTheWrite(t *testing.T) {
	var victim nvme.LBA
	drive := newSlowDrive(t, 1, model.Config{}, lossAtomic)
	tear(0b0111, 3)(drive, &victim)
	report := drive.cutInTwoPhases(drive.config(2), func(size int64) int64 { return size / 4 })
	assert.Equal(t, victim, report.Drives[0].PowerCuts[0].Losses.TornWrite.FirstLBA)
}

// A confirmed write that was not flushed may be lost block by block if it is long, but it excuses nothing else.
func TestAnUnflushedOverwriteLeavesOldOrNewData(t *testing.T) {
	for name, c := range map[string]struct {
		blocks nvme.Blocks
		leave  func(old, older []byte) []byte
		want   string
	}{
		"long, and partly old":   {lossAtomic + 1, func(old, _ []byte) []byte { return old }, ""},
		"atomic, and partly old": {lossAtomic, func(old, _ []byte) []byte { return old }, "torn atomic write"},
		"long, and too old":      {lossAtomic + 1, func(_, older []byte) []byte { return older }, "return to older data"},
		"long, and foreign":      {lossAtomic + 1, func(_, _ []byte) []byte { return garbage }, "flushed write lost"},
	} {
		// With an odd seed, the first 300 writes are flushed and those after the 750th are not.
		// The victim is a cell that has writes of both sorts, and none with FUA among the latter.
		drive, initial, replaced := newSlowDrive(t, 1, model.Config{}, lossAtomic), map[nvme.LBA][]byte{}, map[nvme.LBA][]byte{}
		drive.lie = func(write *nvme.Command) model.Lie {
			switch lba := write.LBA(); {
			case write.Blocks() != c.blocks:
			case drive.writes > 750 && !write.FUA() && initial[lba] != nil && replaced[lba] == nil:
				replaced[lba] = drive.block(lba)
			case drive.writes > 750 && write.FUA():
				delete(replaced, lba)
				delete(initial, lba)
			case drive.writes < 300 && initial[lba] == nil:
				initial[lba] = drive.block(lba)
			}
			return 0
		}
		var victim nvme.LBA
		drive.losePower = func() {
			for lba := range replaced {
				isWaiting := slices.ContainsFunc(drive.waiting, func(w nvme.Command) bool { return w.LBA() == lba })
				if !isWaiting && !bytes.Equal(replaced[lba], drive.block(lba)) {
					victim = max(victim, lba)
				}
			}
			drive.model.PowerCut(^uint64(0), 0)
			drive.damage(map[nvme.LBA][]byte{victim: c.leave(replaced[victim], initial[victim])})
		}
		config := drive.config(1)
		config.PowerCuts = 1
		report, d := mustRun(t, config)
		require.NotZero(t, victim, name)
		if losses := d.PowerCuts[0].Losses.List(); c.want == "" {
			assert.Equal(t, sim.Pass, report.Verdict, "%s: %v", name, losses)
			assert.Equal(t, victim, d.PowerCuts[0].Unpromised.FirstLost, name)
		} else if assert.Len(t, losses, 1, name) {
			assert.Contains(t, losses[0].Message, fmt.Sprintf("%s: LBA %d ", c.want, victim), name)
		}
	}
}
