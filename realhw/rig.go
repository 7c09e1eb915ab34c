package realhw

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Rig is a run on QEMU's NVMe controller, through real VFIO in a guest.
type Rig struct {
	Suites
	// BlockSizes has a guest of its own for each. With none, they are 512 and 4096.
	BlockSizes []int
	// TransferPages is as in [vm.Drive].
	TransferPages int
	// Kernel is as in [vm.Config].
	Kernel string
	// ImageDir holds the disk images, which then outlast the run. With none they are temporary.
	ImageDir string
	// Errors has QEMU fail commands.
	Errors []vm.InjectedError
	// OutDir gets a folder for each drive, with what [Config.OutDir] would.
	OutDir     string
	OnProgress func(string)
	// OnTrace, if set, gets QEMU's own trace of each boot.
	OnTrace func(blockBytes int, trace vm.Trace)
}

// RunInRig boots the guests, runs the suites inside, and joins their reports. The
// program must have called [InitGuest]. A guest that panics or hangs is an
// [UnavailableError], and the report is then inconclusive at best.
func RunInRig(ctx context.Context, rig Rig) (*Report, error) {
	if len(rig.BlockSizes) == 0 {
		rig.BlockSizes = []int{512, 4096}
	}
	if err := rig.rehearse(); err != nil {
		return nil, err
	}
	for _, blockBytes := range rig.BlockSizes {
		if err := rig.suit(&scenario.Profile{Device: scenario.Device{BlockBytes: blockBytes}, NoWriteZeroes: rig.NoWriteZeroes, NoDiscard: rig.NoDiscard}); err != nil {
			return nil, fmt.Errorf("on the rig's drive with blocks of %d bytes: %w", blockBytes, err)
		}
	}
	luggage, err := rig.pack()
	if err != nil {
		return nil, unavailable(err)
	}
	if err := vm.Check(vm.Config{Kernel: rig.Kernel}); err != nil {
		return nil, unavailable(err)
	}
	if rig.ImageDir == "" {
		dir, err := os.MkdirTemp("", "doorbell-images-")
		if err != nil {
			return nil, unavailable(err)
		}
		defer os.RemoveAll(dir)
		rig.ImageDir = dir
	}

	started, guests := time.Now(), make([]guest, len(rig.BlockSizes))
	var booted sync.WaitGroup
	for i, blockBytes := range rig.BlockSizes {
		guests[i] = guest{Rig: &rig, luggage: luggage, blockBytes: blockBytes, report: newReport()}
		booted.Go(func() { guests[i].err = guests[i].run(ctx) })
	}
	booted.Wait()

	report, errs := newReport(), []error{}
	for _, g := range guests {
		report.add(g.report)
		if g.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", g.serial(), g.err))
			report.doubt("%s did not finish: %s", g.serial(), firstLine(g.err))
		}
	}
	report.Elapsed = time.Since(started)
	report.judge()
	return report, unavailable(errors.Join(errs...))
}

// ImageName is the name of the rig's disk image for a block size.
func ImageName(blockBytes int) string { return fmt.Sprintf("rig-%d.img", blockBytes) }

// makeImage makes the largest sparse image that the file system takes, unless there is one.
func makeImage(path string, blockBytes int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, blocks := range []nvme.Blocks{1<<33 + 1<<20, 1 << 21} {
		if err = file.Truncate(int64(blocks) * int64(blockBytes)); err == nil {
			break
		}
	}
	return errors.Join(err, file.Close())
}

// add takes in another report. What it has on a drive that is known already is of a later phase.
func (r *Report) add(other *Report) {
	r.Runs += other.Runs
	r.Requests += other.Requests
	r.chain(other.Digest)
	for reason, times := range other.Rejections {
		r.Rejections[reason] += times
	}
	for _, v := range other.Violations {
		r.violate(v)
	}
	r.Inconclusive = append(r.Inconclusive, other.Inconclusive...)
	for _, d := range other.Drives {
		if last := len(r.Drives) - 1; last >= 0 && r.Drives[last].Serial == d.Serial {
			r.Drives[last].addCycle(d)
		} else {
			r.Drives = append(r.Drives, d)
		}
	}
}

func (d *DriveReport) addCycle(later *DriveReport) {
	d.After = later.After
	d.BytesWritten += later.BytesWritten
	d.addFailures(later.CommandErrors, later.FailedCommands)
	d.PowerCuts = append(d.PowerCuts, later.PowerCuts...)
	if d.Guards != GuardsDamaged {
		d.Guards = later.Guards
	}
}
