package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/scenario"
)

// bench is a drive that may be written to, and the report on it.
type bench struct {
	Config
	ctx        context.Context
	connection connection
	fence      *fence.Fence
	meter      fence.Meter
	// silent says that the drive stopped answering, so that further tests would only wait.
	silent bool

	geometry adapter.Geometry
	profile  scenario.Profile
	// window is what the user gave, and field what lies between its guards.
	window, field fence.Window

	report *Report
	drive  *DriveReport
}

func newBench(ctx context.Context, config Config) *bench {
	config.clock = cmp.Or(config.clock, device.SystemClock())
	b := &bench{Config: config, ctx: ctx, meter: fence.Meter{CapBytes: config.CapBytes}, report: newReport()}
	b.connection.target = &b.Target
	b.drive = &DriveReport{Device: config.Device}
	b.report.Drives = []*DriveReport{b.drive}
	return b
}

func (b *bench) allow(readable, writable fence.Window) {
	b.fence.Policy = fence.Policy{Namespace: b.Namespace, BlockBytes: b.geometry.BlockBytes, Readable: readable, Writable: writable}
}

var deallocatedNames = [...]string{nvme.DeallocatedUnspecified: "either", nvme.DeallocatedZeros: "zeros", nvme.DeallocatedOnes: "ones"}

func (b *bench) describe() {
	g, d := b.geometry, b.drive
	d.Model, d.Serial, d.Firmware, d.Namespace = g.Model, g.Serial, g.Firmware, g.Namespace
	d.BlockBytes, d.Blocks, d.WindowFirst, d.WindowBlocks = g.BlockBytes, g.Capacity, b.window.First, b.window.Blocks
	capabilities := nvme.Capabilities(b.fence.ReadRegister(nvme.RegCAP)) | nvme.Capabilities(b.fence.ReadRegister(nvme.RegCAP+4))<<32
	b.profile = scenario.Profile{
		Comment: fmt.Sprintf("%q, firmware %q", g.Model, g.Firmware),
		Device: scenario.Device{
			BlockBytes: g.BlockBytes, Blocks: min(uint64(g.Capacity), scenario.MaxBlocks),
			TransferPages: int(g.MaxTransfer) * g.BlockBytes / device.PageBytes, QueueEntries: capabilities.QueueEntries(),
			DoorbellStride: min(capabilities.DoorbellStride(), 4), AtomicBlocks: int(g.AtomicBlocks),
			NoCache: !g.VolatileCache, Deallocated: deallocatedNames[g.Deallocated],
		},
		DistrustFUA: b.DistrustFUA, NoWriteZeroes: g.MaxZeroes == 0, NoDiscard: g.MaxDiscard == 0,
	}
	limits := &b.profile.Device
	if uint64(g.MaxZeroes) < limits.Limit(scenario.WriteZeroes) {
		limits.ZeroesPages = int(g.MaxZeroes) * g.BlockBytes / device.PageBytes
	}
	if uint64(g.MaxDiscard) < limits.Limit(scenario.Discard) {
		limits.DiscardBlocks = uint64(g.MaxDiscard)
	}
}

// withDisk does a chore inside the given part of the window.
func (b *bench) withDisk(writable fence.Window, chore func(*direct.Disk) error) error {
	b.allow(b.window, writable)
	defer b.allow(b.field, b.field)
	disk, err := direct.Open(b.fence, b.clock, b.Namespace)
	if err != nil {
		return err
	}
	return errors.Join(chore(disk), disk.Close())
}

// finish looks at the logs again, tells the drive that its power may go, and writes the profile.
func (b *bench) finish() (err error) {
	if b.fence != nil {
		err = b.withDisk(fence.Window{}, func(disk *direct.Disk) error {
			b.drive.After = readLogs(disk)
			return disk.Shutdown()
		})
	}
	b.drive.BytesWritten += b.meter.WrittenBytes
	if b.drive.FenceRefusals = b.meter.Refusals; b.meter.Refusals > 0 {
		b.drive.FirstFenceRefusal = b.meter.FirstRefusal.Error()
	}
	var saveErr error
	b.drive.Profile, saveErr = b.save(profileFile, func(file *os.File) error {
		_, err := file.WriteString(b.profile.String())
		return err
	})
	return errors.Join(err, saveErr)
}

const profileFile = "drive.profile"

// save writes a file below the output folder, and returns its path. Without a folder it does nothing.
func (b *bench) save(name string, write func(*os.File) error) (string, error) {
	if b.OutDir == "" {
		return "", nil
	}
	path := filepath.Join(b.OutDir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	return path, errors.Join(write(file), file.Close())
}

// newExecution differs from that of every earlier run on the drive, but for a chance in 2^31.
func newExecution() uint64 { return uint64(rand.Uint32()|1) << 32 }
