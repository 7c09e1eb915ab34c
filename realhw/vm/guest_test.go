//go:build linux

package vm_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/pci"
	"github.com/doorbell/doorbell/realhw/vfio"
	"github.com/doorbell/doorbell/realhw/vm"
)

// In the guest, this executable runs the guestTasks that its arguments name, and no
// test. So nothing in this file can touch a device of the host.
func TestMain(m *testing.M) {
	vm.Init()
	if !vm.InGuest() {
		os.Exit(m.Run())
	}
	for _, name := range os.Args[1:] {
		start := time.Now()
		guestTasks[name](guestTask{})
		fmt.Fprintln(os.Stderr, name, "took", time.Since(start))
	}
}

var guestTasks = map[string]func(guestTask){
	"conform": guestTask.conform,
	"confine": guestTask.confine,
	"refuse":  guestTask.refuse,
	"fail":    guestTask.fail,
	"rebind":  guestTask.rebind,
	"echo":    guestTask.echo,
	"cut":     guestTask.cut,
	"hang":    func(guestTask) { fmt.Print("hanging"); time.Sleep(time.Hour) },
	"dawdle":  guestTask.dawdle,
	"panic":   func(j guestTask) { require.NoError(j, os.WriteFile("/proc/sysrq-trigger", []byte("c"), 0)) },
}

// guestTask lets testify end a command in the guest.
type guestTask struct{}

func (guestTask) Errorf(format string, args ...any) { fmt.Fprintf(os.Stderr, format, args...) }
func (guestTask) FailNow()                          { os.Exit(1) }

// The drives of TestVFIO.
const (
	smallBlocks = iota
	largeBlocks
	withMetadata
	failing
)

const (
	blockBytes  = 4096
	tracedSpace = 7
	hugeBlocks  = 1<<32 + 1<<15
	badLBA      = 40
)

func (j guestTask) open(index int) *vfio.Device {
	_, err := pci.Local.Bind(vm.BDF(index))
	require.NoError(j, err)
	bus, err := vfio.Open(vm.BDF(index))
	require.NoError(j, err)
	return bus
}

// drive sends one command at a time to a namespace of 4096-byte blocks.
type drive struct {
	guestTask
	bus  *vfio.Device
	host *adapter.Adapter
}

func (j guestTask) drive(index int, namespace nvme.Namespace) drive {
	bus := j.open(index)
	host, err := adapter.Open(vm.Steady(bus), device.SystemClock(), adapter.Config{Namespace: namespace})
	require.NoError(j, err)
	return drive{j, bus, host}
}

func (d drive) close() {
	require.NoError(d, d.host.Close())
	require.NoError(d, d.bus.Close())
}

func block(fill byte) []byte { return bytes.Repeat([]byte{fill}, blockBytes) }

func (d drive) page(fill byte, access device.Access) ([]byte, device.IOVA) {
	memory := device.NewPages(1)
	address, err := d.bus.Map(memory, access)
	require.NoError(d, err)
	copy(memory, block(fill))
	return memory, address
}

func (d drive) do(opcode nvme.Opcode, lba nvme.LBA, address device.IOVA) nvme.Status {
	var command nvme.Command
	command.SetOpcode(opcode)
	command.SetNamespace(d.host.Geometry().Namespace)
	command.SetLBA(lba)
	command.SetPRP1(nvme.IOVA(address))
	d.host.Submit(&command)
	for {
		if completion, ok := d.host.Poll(); ok {
			return completion.Status()
		}
	}
}

func (j guestTask) conform() {
	for index, options := range []devicetest.Options{
		smallBlocks: {Window: devicetest.Window{Blocks: hugeBlocks}},
		largeBlocks: {Window: devicetest.Window{First: 64, Blocks: 2048}, Namespace: 2},
	} {
		bus := j.open(index)
		report, err := devicetest.Run(vm.Steady(bus), device.SystemClock(), options)
		fmt.Printf("%+v\n%v", report.Geometry, report)
		require.NoError(j, err)
		require.NoError(j, report.Err())
		require.NoError(j, bus.Close())
	}
}

// confine prints the addresses at which the IOMMU must have stopped a write.
func (j guestTask) confine() {
	d := j.drive(failing, tracedSpace)
	defer d.close()
	_, source := d.page(0xda, device.Read)
	require.Equal(j, nvme.StatusSuccess, d.do(nvme.OpWrite, 1, source))

	canaries := device.NewPages(3)
	copy(canaries, slices.Repeat(block(0xca), 3))
	granted, err := d.bus.Map(canaries[blockBytes:2*blockBytes], device.Write)
	require.NoError(j, err)
	readOnly, readOnlyAt := d.page(0xca, device.Read)
	revoked, revokedAt := d.page(0xca, device.Write)
	d.do(nvme.OpRead, 1, revokedAt) // so that the IOMMU has cached the grant
	require.NoError(j, d.bus.Unmap(revokedAt))
	require.Error(j, d.bus.Unmap(revokedAt))
	copy(revoked, block(0xca))

	for _, outside := range []device.IOVA{granted - blockBytes, granted + blockBytes, readOnlyAt, revokedAt} {
		d.do(nvme.OpRead, 1, outside)
		fmt.Printf("stopped %#x\n", outside)
	}
	require.Equal(j, nvme.StatusSuccess, d.do(nvme.OpRead, 1, granted))
	require.Equal(j, slices.Concat(block(0xca), block(0xda), block(0xca)), canaries)
	require.Equal(j, block(0xca), readOnly)
	require.Equal(j, block(0xca), revoked)
}

func (j guestTask) refuse() {
	_, err := vfio.Open(vm.BDF(withMetadata))
	require.ErrorContains(j, err, "not bound to vfio-pci")
	bus := j.open(withMetadata)
	_, err = vfio.Open(vm.BDF(withMetadata))
	require.ErrorContains(j, err, "another program")
	_, err = adapter.Open(bus, device.SystemClock(), adapter.Config{})
	require.ErrorContains(j, err, "8 bytes of metadata")
	require.Equal(j, ^uint32(0), bus.ReadRegister(1<<30))

	// Only a user other than root is held to the limit, and to the file modes.
	require.NoError(j, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: blockBytes, Max: blockBytes}))
	require.NoError(j, unix.Setresuid(-1, 1000, -1))
	_, err = bus.Map(device.NewPages(2), device.Write)
	require.ErrorContains(j, err, "memlock")
	require.NoError(j, bus.Close())
	require.Equal(j, ^uint32(0), bus.ReadRegister(nvme.RegVS))
	_, err = vfio.Open(vm.BDF(withMetadata))
	require.ErrorContains(j, err, "chown")
	require.NoError(j, unix.Setresuid(-1, 0, -1))
}

func (j guestTask) fail() {
	d := j.drive(failing, tracedSpace)
	defer d.close()
	_, page := d.page(1, device.Read|device.Write)
	require.Equal(j,
		[]nvme.Status{nvme.StatusUnrecoveredRead, 0, 0, nvme.StatusWriteFault, 0, nvme.StatusWriteFault, 0},
		[]nvme.Status{
			d.do(nvme.OpRead, badLBA, page), d.do(nvme.OpRead, badLBA+1, page),
			d.do(nvme.OpWrite, 2, page), d.do(nvme.OpWrite, 3, page), d.do(nvme.OpWrite, 4, page),
			d.do(nvme.OpFlush, 0, 0), d.do(nvme.OpFlush, 0, 0),
		})
}

func (j guestTask) echo() {
	data, err := os.ReadFile("deep/a b,c")
	require.NoError(j, err)
	require.NoError(j, os.Mkdir(vm.OutputFolder+"/deep", 0o755))
	require.NoError(j, os.WriteFile(vm.OutputFolder+"/deep/copy", data, 0o644))
	os.Stdout.Write(data[:100_000])
	status, _ := strconv.Atoi(os.Getenv("STATUS"))
	os.Exit(status)
}

// rebind needs the nvme driver, ext4 on the first drive, and swap on the third.
func (j guestTask) rebind() {
	bdf := vm.BDF(0)
	inspect := func() pci.Controller {
		c, err := pci.Local.Inspect(bdf)
		require.NoError(j, err)
		return c
	}
	refused := func(reason string) {
		_, err := pci.Local.Bind(bdf)
		require.ErrorContains(j, err, reason)
		require.Equal(j, "nvme", inspect().Driver)
	}
	c := inspect()
	require.Equal(j, []string{"a, b", "QEMU NVMe Ctrl"}, []string{c.Serial, c.Model})
	node := c.Namespaces[0].Node

	require.NoError(j, unix.Mount(node, "/tmp", "ext4", unix.MS_RDONLY, ""))
	refused("is mounted on /tmp")
	// A lazy unmount hides the mount, as another namespace would.
	inside, err := os.Open("/tmp")
	require.NoError(j, err)
	require.NoError(j, unix.Unmount("/tmp", unix.MNT_DETACH))
	refused("is claimed")
	require.NoError(j, inside.Close())

	swap, err := pci.Local.Inspect(vm.BDF(2))
	require.NoError(j, err)
	_, _, errno := unix.Syscall(unix.SYS_SWAPON, uintptr(unsafe.Pointer(&[]byte(swap.Namespaces[0].Node + "\x00")[0])), 0, 0)
	require.Zero(j, errno)
	_, err = pci.Local.Bind(swap.BDF)
	require.ErrorContains(j, err, "in use as swap")

	restore, err := pci.Local.Bind(bdf)
	require.NoError(j, err)
	require.Empty(j, inspect().Obstacles)
	require.NoError(j, restore())
	require.Equal(j, "nvme", inspect().Driver)
	override, err := os.ReadFile("/sys/bus/pci/devices/" + bdf + "/driver_override")
	require.NoError(j, err)
	require.Equal(j, "(null)\n", string(override))

	_, err = pci.Local.Bind(vm.BDF(1))
	require.NoError(j, err)
	c, err = pci.Local.Rediscover(context.Background(), vm.BDF(1))
	require.NoError(j, err)
	require.Equal(j, "nvme", c.Driver, "it is a new device")
}

func (j guestTask) cut() {
	// The nvme driver may still be looking at the drive that was just found.
	require.Eventually(j, func() bool { c, _ := pci.Local.Inspect(vm.BDF(1)); return len(c.Namespaces) > 0 && c.Refusal() == nil },
		time.Minute, 10*time.Millisecond)
	d := j.drive(1, 1)
	_, flushed := d.page('f', device.Read)
	_, unflushed := d.page('u', device.Read)
	back, backAt := d.page(0, device.Write)
	for _, status := range []nvme.Status{
		d.do(nvme.OpWrite, 0, flushed), d.do(nvme.OpFlush, 0, 0),
		d.do(nvme.OpWrite, 0, unflushed), d.do(nvme.OpWrite, 1, unflushed), d.do(nvme.OpRead, 1, backAt),
	} {
		require.Equal(j, nvme.StatusSuccess, status)
	}
	require.Equal(j, block('u'), back)
	fmt.Print("acknowledged")
	require.NoError(j, vm.RequestCut())
	// Few enough that the cache does not overflow.
	for range 1000 {
		d.do(nvme.OpWrite, 2, unflushed)
	}
	time.Sleep(time.Hour)
}

const progressTimeout = 5 * time.Second

// dawdle sends a file, and then only reports progress for longer than the watchdog would wait for that.
func (j guestTask) dawdle() {
	require.NoError(j, os.WriteFile(vm.OutputFolder+"/early", []byte("sent"), 0o644))
	require.NoError(j, vm.SendFiles())
	for range 2 * progressTimeout / (100 * time.Millisecond) {
		vm.ReportProgress()
		time.Sleep(100 * time.Millisecond)
	}
}
