package realhw

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/scenario"
)

const guardBlocks = drive.GuardBlocks

// benchClock ticks whenever it is read, so that timeouts of seconds take none.
type benchClock struct{ now time.Duration }

func (c *benchClock) Now() time.Duration    { c.now += time.Millisecond; return c.now }
func (c *benchClock) Sleep(d time.Duration) { c.now += d }

// benchDrive is the model as a drive that can misbehave, and that notes what reaches it.
type benchDrive struct {
	// mutex is for Cut, which has a goroutine of its own.
	mutex      sync.Mutex
	model      *model.Controller
	blockBytes int
	bus        buswatch.Bus
	commands   buswatch.Queue

	// onCommand may change an I/O command just before the model fetches it.
	onCommand func(*nvme.Command)
	// identity, unless empty, overwrites Identify Controller from the serial number on.
	identity string
	// A mute drive fetches no I/O command. A dead one has no power, for so many reads of a register.
	mute      bool
	deadReads int

	// changed holds the ranges of all commands that change the media.
	changed      []fence.Window
	writtenBytes uint64
}

func benchNewDrive(t *testing.T, config model.Config) *benchDrive {
	controller, err := model.New(config)
	require.NoError(t, err)
	d := &benchDrive{model: controller, blockBytes: max(config.BlockBytes, 512)}
	d.bus.Attach(controller)
	return d
}

func (d *benchDrive) config(suites Suites) Config {
	return Config{Target: Target{Bus: d, Serial: "MODEL-0001"}, Suites: suites, clock: new(benchClock)}
}

func (d *benchDrive) Map(memory []byte, access device.Access) (device.IOVA, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.bus.Map(memory, access)
}

func (d *benchDrive) Unmap(address device.IOVA) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.bus.Unmap(address)
}

func (d *benchDrive) ReadRegister(register device.Register) uint32 {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.deadReads > 0 {
		d.deadReads--
		return ^uint32(0)
	}
	return d.model.ReadRegister(register)
}

func (d *benchDrive) WriteRegister(register device.Register, value uint32) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.deadReads > 0 || d.mute && register == d.bus.Doorbells.Tail {
		return
	}
	var identified []byte
	for queue := &d.bus.AdminCommands; register == d.bus.Doorbells.AdminTail && queue.Next != value; queue.Advance() {
		if c := queue.Command(d.bus.Mappings); c.Opcode() == nvme.AdminCreateSQ {
			d.commands, _ = buswatch.CreatedBy(c)
		} else if c.Opcode() == nvme.AdminIdentify && c.Dword(10) == nvme.CNSController {
			identified = d.bus.Mappings.Bytes(device.IOVA(c.PRP1()), nvme.IdentifyBytes)
		}
	}
	for ; register == d.bus.Doorbells.Tail && d.commands.Next != value; d.commands.Advance() {
		entry := d.commands.Command(d.bus.Mappings)
		defer func(original nvme.Command) { *entry = original }(*entry)
		if d.note(entry); d.onCommand != nil {
			d.onCommand(entry)
		}
	}
	if d.bus.WriteRegister(register, value); identified != nil {
		copy(identified[4:], d.identity)
	}
}

func (d *benchDrive) note(c *nvme.Command) {
	switch c.Opcode() {
	case nvme.OpRead, nvme.OpFlush:
	case nvme.OpDatasetManagement:
		for i := range c.Ranges() {
			entry := nvme.RangeAt(d.bus.Mappings.Bytes(device.IOVA(c.PRP1()), c.Ranges()*nvme.RangeBytes), i)
			d.changed = append(d.changed, fence.Window{First: entry.LBA, Blocks: entry.Blocks})
		}
	default:
		d.changed = append(d.changed, fence.Window{First: c.LBA(), Blocks: c.Blocks()})
		d.writtenBytes += uint64(c.Blocks()) * uint64(d.blockBytes)
	}
}

// store puts a user's data on the media, unseen.
func (d *benchDrive) store(t *testing.T, lba nvme.LBA, data []byte) {
	bus, all := fence.New(d.model, new(fence.Meter)), fence.Window{Blocks: 1 << 48}
	bus.Policy = fence.Policy{Namespace: 1, BlockBytes: d.blockBytes, Writable: all}
	disk, err := direct.Open(bus, new(benchClock), 1)
	require.NoError(t, err)
	require.NoError(t, disk.Write(lba, data))
	require.NoError(t, disk.Flush())
	require.NoError(t, disk.Close())
}

func (d *benchDrive) changedOutside(w fence.Window) (outside []fence.Window) {
	for _, changed := range d.changed {
		if changed.First < w.First || changed.First >= w.End() || changed.Blocks > nvme.Blocks(w.End()-changed.First) {
			outside = append(outside, changed)
		}
	}
	return outside
}

// benchIgnore makes a command one that succeeds and changes nothing.
func benchIgnore(c *nvme.Command) {
	var verify nvme.Command
	verify.SetOpcode(nvme.OpVerify)
	verify.SetID(c.ID())
	verify.SetNamespace(1)
	*c = verify
}

func benchRun(t *testing.T, config Config) (*Report, *DriveReport) {
	t.Helper()
	report, err := Run(t.Context(), config)
	require.NoError(t, err)
	return report, report.Drives[0]
}

func benchScenarios(t *testing.T, bodies ...string) (scripts []*scenario.Scenario) {
	for _, body := range bodies {
		script, err := scenario.Parse("test.scenario", []byte("doorbell-scenario 1\n"+body))
		require.NoError(t, err)
		scripts = append(scripts, script)
	}
	return scripts
}

const benchWrite = "write r1 0 8\nfinish r1\nexpect r1 ok\n"
