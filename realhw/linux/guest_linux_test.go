package linux_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/linux"
	"github.com/doorbell/doorbell/realhw/vm"
)

// In the guest, a script can run this executable as a driver. So nothing in this file can touch a device of the host.
func TestMain(m *testing.M) {
	linux.InitGuest()
	if !vm.InGuest() {
		must(0, os.Setenv("PATH", os.Getenv("PATH")+":/sbin"))
		os.Exit(m.Run())
	}
	driveBadly()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const hugePageBytes = 2 << 20

// physicalBus drives the controller from user space with no IOMMU. All its memory is from one huge page.
type physicalBus struct {
	registers, memory []byte
	address           device.IOVA
	usedBytes         int
	// isMuted leaves doorbells out, so that the next one covers two commands.
	isMuted bool
}

func openPhysicalBus() *physicalBus {
	folder := "/sys/bus/pci/devices/" + vm.BDF(0)
	write := func(path, text string) { must(0, os.WriteFile(path, []byte(text), 0)) }
	write(folder+"/driver/unbind", vm.BDF(0))
	write("/proc/sys/vm/nr_hugepages", "1")
	const commandRegister, memoryAndMaster = 4, 6
	must(must(os.OpenFile(folder+"/config", os.O_WRONLY, 0)).WriteAt([]byte{memoryAndMaster}, commandRegister))
	bar := must(os.OpenFile(folder+"/resource0", os.O_RDWR, 0))
	b := &physicalBus{
		registers: must(unix.Mmap(int(bar.Fd()), 0, 16<<10, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)),
		memory:    must(unix.Mmap(-1, 0, hugePageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON|unix.MAP_HUGETLB|unix.MAP_POPULATE)),
	}
	entry := make([]byte, 8)
	must(must(os.Open("/proc/self/pagemap")).ReadAt(entry, int64(uintptr(unsafe.Pointer(&b.memory[0]))/device.PageBytes*8)))
	b.address = device.IOVA(binary.LittleEndian.Uint64(entry)&(1<<55-1)) * device.PageBytes
	return b
}

func (b *physicalBus) at(r device.Register) *uint32 {
	return (*uint32)(unsafe.Pointer(&b.registers[r]))
}

func (b *physicalBus) ReadRegister(r device.Register) uint32 { return atomic.LoadUint32(b.at(r)) }

func (b *physicalBus) WriteRegister(r device.Register, value uint32) {
	if !b.isMuted {
		*b.at(r) = value
	}
}

func (b *physicalBus) NewPages(count int) []byte {
	b.usedBytes += count * device.PageBytes
	return b.memory[b.usedBytes-count*device.PageBytes : b.usedBytes]
}

func (b *physicalBus) Map(memory []byte, _ device.Access) (device.IOVA, error) {
	if offset := uintptr(unsafe.Pointer(&memory[0])) - uintptr(unsafe.Pointer(&b.memory[0])); offset < hugePageBytes {
		return b.address + device.IOVA(offset), nil
	}
	return 0, fmt.Errorf("%d bytes are not from the huge page", len(memory))
}

func (b *physicalBus) Unmap(device.IOVA) error { return nil }

// driveBadly commits four breaches, and exits as if all were well.
func driveBadly() {
	bus := openPhysicalBus()
	host := must(adapter.Open(bus, device.SystemClock(), adapter.Config{Depth: 4}))
	page := nvme.IOVA(must(bus.Map(bus.NewPages(1), device.Write)))
	read := func(id nvme.CommandID, into nvme.IOVA) {
		var command nvme.Command
		command.SetOpcode(nvme.OpRead)
		command.SetID(id)
		command.SetNamespace(1)
		command.SetPRP1(into)
		host.Submit(&command)
	}
	bus.isMuted = true
	read(1, page)
	bus.isMuted = false
	read(1, page)
	read(2, page+2)
	read(3, 1<<40)
	for left := 4; left > 0; time.Sleep(time.Millisecond) {
		if _, arrived := host.Poll(); arrived {
			left--
		}
	}
	bus.WriteRegister(nvme.RegDoorbells+8, 60000)
}
