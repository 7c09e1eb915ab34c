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
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/sim"
)

// spoilLongWrites makes the drive as bad as NVMe allows: an interrupted write beyond the atomic size leaves garbage or a media error.
func (d *slowDrive) spoilLongWrites(atomic nvme.Blocks) {
	losePower := d.losePower
	d.losePower = func() {
		long, garbage := d.waitingWrites(atomic+1, nvme.MaxCommandBlocks), map[nvme.LBA][]byte{}
		losePower()
		for _, c := range long {
			garbage[c.LBA()] = bytes.Repeat([]byte{0xa5}, d.blockBytes)
			garbage[c.LBA()+1] = d.rotten()
		}
		d.damage(garbage)
	}
}

func TestNoHonestDriveIsBlamedForAPowerCut(t *testing.T) {
	t.Parallel()
	var cycles []Cycle
	for seed := range testenv.Scale[uint64](24, 200) {
		s := choice.Seed(seed)
		geometry := model.Config{
			BlockBytes: choice.Pick(&s, 512, 512, 4096), AtomicBlocks: choice.Pick[nvme.Blocks](&s, 1, 1, 2, 3, 8, 64, 1024), NoCache: s.OneIn(4),
			MaxTransferPages: choice.Pick(&s, 2, 8, 32), QueueEntries: choice.Pick(&s, 2, 3, 17, 1024, 1024),
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			drive := newSlowDrive(t, seed, geometry, geometry.AtomicBlocks)
			drive.failingWrites = choice.Pick(&s, 0, 0, 5, 40)
			if s.OneIn(2) {
				drive.spoilLongWrites(geometry.AtomicBlocks)
			}
			config := drive.config(seed)
			config.First, config.Blocks, config.DistrustFUA = nvme.LBA(s.Below(100)), choice.Pick[nvme.Blocks](&s, 0, MinWindowBlocks), s.OneIn(5)
			config.Overwrite, config.PowerCuts = true, 2
			report, _ := mustRun(t, config)
			// The next two carry on from those, each with a record that has lost its tail.
			for range 2 {
				config.FirstSeed++
				report.merge(drive.cutInTwoPhases(config, func(size int64) int64 { return size - int64(s.Below(uint64(size*9/10)>>s.Below(8))) }))
			}
			report.decideVerdict()
			require.Equal(t, sim.Pass, report.Verdict, "%+v\n%s", geometry, printed(t, WriteText, report))
			for i, c := range report.Drives[0].PowerCuts {
				assert.EqualValues(t, i, c.Untouched.EarlierCuts)
				assert.Equal(t, geometry.AtomicBlocks, c.Interrupted.AtomicBlocks)
			}
			cycles = append(cycles, report.Drives[0].PowerCuts...)
		})
	}
	for what, happened := range map[string]func(Cycle) bool{
		"an atomic write was applied":     func(c Cycle) bool { return c.Interrupted.Applied > 0 },
		"an atomic write was not applied": func(c Cycle) bool { return c.Interrupted.Applied < c.Interrupted.Atomic },
		"a long write was interrupted":    func(c Cycle) bool { return c.Interrupted.Longer > 0 },
		"some of the cache survived":      func(c Cycle) bool { return 0 < c.Unpromised.Lost && c.Unpromised.Lost < c.Unpromised.Writes },
		"FUA was relied on":               func(c Cycle) bool { return c.FUA.Writes > 0 },
	} {
		assert.True(t, slices.ContainsFunc(cycles, happened), what)
	}
}

func TestACutMeetsAFullQueue(t *testing.T) {
	for entries, depth := range map[int]int{2: 1, 9: 8, 1024: powercut.Depth} {
		drive := newSlowDrive(t, 1, model.Config{QueueEntries: entries, MaxTransferPages: 2, BlockBytes: 4096}, 1)
		config := drive.config(1)
		config.PowerCuts = 4
		_, d := mustRun(t, config)
		for i, c := range d.PowerCuts {
			assert.EqualValues(t, depth, c.Depth)
			assert.EqualValues(t, depth, c.InFlight)
			// The host takes a moment to replace what has completed.
			assert.Greater(t, drive.heldAtCuts[i], depth*3/4, "the drive's own count")
		}
	}
}

func TestEachCutDoesTheSameWorkInTheSmallestWindow(t *testing.T) {
	drive := newSlowDrive(t, 1, model.Config{}, 1)
	config := drive.config(1)
	config.Blocks, config.PowerCuts = MinWindowBlocks, 7
	report, d := mustRun(t, config)
	require.Equal(t, sim.Pass, report.Verdict)
	perCut := d.PowerCuts[1].Untouched.EarlierBlocks
	require.NotZero(t, perCut)
	for i, c := range d.PowerCuts {
		earlier := uint64(min(i, 3))
		assert.Equal(t, Untouched{SettledBlocks: 192, EarlierBlocks: earlier * perCut, EarlierCuts: earlier}, c.Untouched)
	}
}

func TestWhatElseWasWrittenBetweenTwoCutsIsNoLoss(t *testing.T) {
	drive := newSlowDrive(t, 1, model.Config{}, 1)
	config := drive.config(1)
	drive.cutInTwoPhases(config, wholeRecord)
	drive.damage(map[nvme.LBA][]byte{guardBlocks: make([]byte, 100*512)})
	report := drive.cutInTwoPhases(config, wholeRecord)
	assert.Equal(t, sim.Pass, report.Verdict)
	assert.NotZero(t, report.Drives[0].PowerCuts[0].Untouched.EarlierBlocks)
}

// Interrupted writes of earlier cuts may have left any block unreadable, and it is so again if the write that mended it is lost.
func TestUnreadableBlocksUnderLostWritesAreNoFault(t *testing.T) {
	drive := newSlowDrive(t, 1, model.Config{}, 1)
	drive.damage(map[nvme.LBA][]byte{0: bytes.Repeat(drive.rotten(), 2*MinWindowBlocks)})
	config := drive.config(1)
	config.PowerCuts, config.Overwrite = 1, true
	report, d := mustRun(t, config)
	assert.Equal(t, sim.Pass, report.Verdict, "%v", report.Violations)
	assert.NotZero(t, d.PowerCuts[0].Unpromised.Lost)
}
