package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// bench is a drive that may be written to, and the report on it.
type bench struct {
	Config
	ctx        context.Context
	connection connection
	fence      *fence.Fence
	meter      fence.Meter
	identity   identify.Drive
	// silent says that the drive stopped answering, so that further tests would only wait.
	silent bool

	geometry adapter.Geometry
	profile  scenario.Profile
	// window is what the user gave, and field what lies between its guards.
	window, field fence.Window

	// firstHealth is the earliest that is known, which for a verify phase is from before the cut.
	firstHealth *Health

	// These say what the two suites have sent to the drive.
	scenarioCommands uint64
	seedCoverage     sim.Coverage

	report *Report
	drive  *DriveReport
}

func newBench(ctx context.Context, config Config) *bench {
	config.clock = cmp.Or(config.clock, device.SystemClock())
	b := &bench{Config: config, ctx: ctx, meter: fence.Meter{CapBytes: config.CapBytes}, report: newReport()}
	b.connection.target = &b.Target
	if config.NoWriteZeroes {
		b.identity.Hidden |= nvme.HasWriteZeroes
	}
	if config.NoDiscard {
		b.identity.Hidden |= nvme.HasDatasetManagement
	}
	b.drive = &DriveReport{Device: config.Device}
	b.report.Drives = []*DriveReport{b.drive}
	return b
}

// newFence is the only way to the drive that has just been connected.
func (b *bench) newFence() *fence.Fence {
	return fence.New(b.identity.Wrap(b.connection.bus), &b.meter)
}

func (b *bench) allow(readable, writable fence.Window) {
	g := &b.geometry
	b.fence.Policy = fence.Policy{
		Namespace: b.Namespace, BlockBytes: g.BlockBytes, Readable: readable, Writable: writable, MaxTransfer: g.MaxTransfer, MaxZeroes: g.MaxZeroes,
	}
	if g.MaxZeroes == 0 {
		b.fence.Policy.Lacks |= nvme.HasWriteZeroes
	}
	if g.MaxDiscard == 0 {
		b.fence.Policy.Lacks |= nvme.HasDatasetManagement
	}
}

var deallocatedNames = [...]string{nvme.DeallocatedUnspecified: "either", nvme.DeallocatedZeros: "zeros", nvme.DeallocatedOnes: "ones"}

func (b *bench) describe() {
	g, d := b.geometry, b.drive
	d.Model, d.Serial, d.Firmware, d.Namespace = g.Model, g.Serial, g.Firmware, g.Namespace
	d.BlockBytes, d.Blocks, d.WindowFirst, d.WindowBlocks = g.BlockBytes, g.Capacity, b.window.First, b.window.Blocks
	capabilities := buswatch.ReadCapabilities(b.fence)
	queueEntries := capabilities.QueueEntries()
	// A queue with more room than the commands that the drive takes at once (MAXCMD) is no use.
	if most := b.identity.MaxOutstanding; most != 0 {
		queueEntries = min(queueEntries, most+1)
	}
	b.profile = scenario.Profile{
		Comment: fmt.Sprintf("%q, firmware %q", g.Model, g.Firmware),
		Device: scenario.Device{
			BlockBytes: g.BlockBytes, Blocks: min(uint64(g.Capacity), scenario.MaxBlocks),
			TransferPages: int(g.MaxTransfer) * g.BlockBytes / device.PageBytes, QueueEntries: queueEntries,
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
	disk.Interrupt = b.ctx.Done()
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
	b.blameFailures(Violation{})
	b.judgeHealth()
	b.drive.BytesWritten += b.meter.WrittenBytes
	if b.drive.FenceRefusals = b.meter.Refusals; b.meter.Refusals > 0 {
		b.drive.FirstFenceRefusal = b.meter.FirstRefusal.Error()
	}
	var saveErr error
	b.drive.Profile, saveErr = b.saveText(profileFile, b.profile.String())
	return errors.Join(err, saveErr)
}

const profileFile = "drive.profile"

// save writes a file below the output folder, and returns its path. Without a folder it does nothing.
func (b *bench) save(name string, write func(io.Writer) error) (string, error) {
	if b.OutDir == "" {
		return "", nil
	}
	path := b.outputPath(b.OutDir, name)
	if err := atomicfile.Write(path, write); err != nil {
		return "", err
	}
	return path, nil
}

func (b *bench) saveText(name, text string) (string, error) {
	return b.save(name, func(file io.Writer) error {
		_, err := io.WriteString(file, text)
		return err
	})
}

// newExecution differs from that of every earlier run on the drive, but for a chance in 2^31.
func newExecution() uint64 { return uint64(rand.Uint32()|1) << 32 }
