package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/signature"
	"github.com/doorbell/doorbell/sim/scenario"
)

// MinWindowBlocks is the smallest window, guards included.
const MinWindowBlocks = 4096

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

// open makes sure that the drive is the one meant and holds nothing of value. The fence passes no write meanwhile.
func (b *bench) open() error {
	if err := b.connection.open(); err != nil {
		return err
	}
	b.fence = fence.New(b.connection.bus, &b.meter)
	disk, err := direct.Open(b.fence, b.clock, b.Namespace)
	if err != nil {
		return unavailable(err)
	}
	b.geometry = disk.Geometry()
	err = b.connection.checkSerial(b.geometry.Serial)
	if err == nil {
		err = b.chooseWindow()
	}
	if err == nil {
		b.allow(fence.Window{Blocks: b.geometry.Capacity}, fence.Window{})
		err = b.refuseVolumes(disk)
	}
	if err == nil {
		b.describe()
		b.drive.Before = readLogs(disk)
		if b.Workload != nil {
			err = b.suit(&b.profile)
		}
	}
	return errors.Join(err, unavailable(disk.Close()))
}

// reopen does the same after a power cut, when another drive may be in its place.
func (b *bench) reopen() error {
	b.fence = nil
	if err := b.connection.reopen(b.ctx); err != nil {
		return err
	}
	found := fence.New(b.connection.bus, &b.meter)
	disk, err := direct.Open(found, b.clock, b.Namespace)
	if err != nil {
		return err
	}
	if err = b.connection.checkSerial(disk.Geometry().Serial); err == nil && disk.Geometry() != b.geometry {
		err = fmt.Errorf("the drive came back changed: it was %+v and is %+v", b.geometry, disk.Geometry())
	}
	if err = errors.Join(err, disk.Close()); err == nil {
		b.fence = found
	}
	return err
}

func (b *bench) chooseWindow() error {
	whole := fence.Window{Blocks: b.geometry.Capacity}
	b.window = fence.Window{First: b.First, Blocks: cmp.Or(b.Blocks, whole.Blocks-min(nvme.Blocks(b.First), whole.Blocks))}
	if !whole.Holds(b.window.First, b.window.Blocks) || b.window.Blocks < MinWindowBlocks {
		return fmt.Errorf("the window of %d blocks at LBA %d must have %d or more, within the namespace's %d",
			b.window.Blocks, b.window.First, MinWindowBlocks, whole.Blocks)
	}
	b.field = fence.Window{First: b.window.First + guardBlocks, Blocks: b.window.Blocks - 2*guardBlocks}
	return nil
}

func (b *bench) allow(readable, writable fence.Window) {
	b.fence.Policy = fence.Policy{Namespace: b.Namespace, BlockBytes: b.geometry.BlockBytes, Readable: readable, Writable: writable}
}

func (b *bench) refuseVolumes(disk *direct.Disk) error {
	if b.Overwrite {
		return nil
	}
	matches, err := signature.Find(disk, int64(b.geometry.Capacity)*int64(b.geometry.BlockBytes))
	if err != nil {
		return unavailable(fmt.Errorf("looking for a partition table or a file system: %w", err))
	}
	if len(matches) > 0 {
		return fmt.Errorf("the drive holds %s; add --overwrite if that may be destroyed", strings.Trim(fmt.Sprint(matches), "[]"))
	}
	return nil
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
