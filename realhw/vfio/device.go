//go:build linux && (amd64 || arm64)

package vfio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
)

// Device is an open PCI device. Its user serializes all calls.
type Device struct {
	container, group, function *os.File
	registers                  []byte
	space                      addressSpace
}

// unclosed keeps each Device, and so the memory that it has lent, from the
// garbage collector: a device goes on with DMA when its owner forgets it.
var unclosed sync.Map

const devicesFolder = "sys/bus/pci/devices"

var bdfPattern = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f]\.[0-7]$`)

// Open takes the device at a PCI address such as "0000:01:00.0", which must be
// bound to vfio-pci, and lets it master the bus. Nothing is mapped yet.
func Open(bdf string) (*Device, error) {
	d := &Device{}
	if err := d.open("/", bdf); err != nil {
		return nil, errors.Join(fmt.Errorf("vfio: %s: %w", bdf, err), d.Close())
	}
	unclosed.Store(d, nil)
	return d, nil
}

func (d *Device) open(root, bdf string) error {
	if size := os.Getpagesize(); size != device.PageBytes {
		return fmt.Errorf("this kernel has %d KiB pages, so a 4 KiB grant would expose its neighbours; boot one with 4 KiB pages", size>>10)
	}
	groupPath, err := findGroup(root, bdf)
	if err != nil {
		return err
	}
	if d.container, err = openNode(filepath.Join(root, "dev/vfio/vfio")); err != nil {
		return err
	}
	if d.group, err = openNode(groupPath); err != nil {
		return err
	}
	if err = d.attachGroup(); err != nil {
		return err
	}
	valid, err := validRanges(d.container)
	if err != nil {
		return err
	}
	bars, err := readBARs(filepath.Join(root, devicesFolder, bdf, "resource"))
	if err != nil {
		return err
	}
	d.space = newAddressSpace(valid, bars)
	if d.function, err = openFunction(d.group, bdf); err != nil {
		return fmt.Errorf("open the device in its group: %w", err)
	}
	if err = d.enable(); err != nil {
		return err
	}
	return d.mapRegisters()
}

// findGroup returns the path of the device node for the device's IOMMU group.
func findGroup(root, bdf string) (string, error) {
	if !bdfPattern.MatchString(bdf) {
		return "", errors.New("not a PCI address like 0000:01:00.0")
	}
	folder := filepath.Join(root, devicesFolder, bdf)
	if _, err := os.Stat(folder); err != nil {
		return "", fmt.Errorf("no such PCI device: %w", err)
	}
	group, err := os.Readlink(filepath.Join(folder, "iommu_group"))
	if err != nil {
		return "", errors.New("no IOMMU covers it; turn on VT-d, AMD-Vi or the SMMU in the firmware, and on Intel boot with intel_iommu=on")
	}
	group = filepath.Base(group)
	if _, err := os.Stat(filepath.Join(root, "dev/vfio", "noiommu-"+group)); err == nil {
		return "", errors.New("VFIO is in no-IOMMU mode, where DMA reaches all memory; turn on the IOMMU and unset vfio.enable_unsafe_noiommu_mode")
	}
	if driver, _ := os.Readlink(filepath.Join(folder, "driver")); filepath.Base(driver) != "vfio-pci" {
		return "", errors.New("it is not bound to vfio-pci; bind it first")
	}
	return filepath.Join(root, "dev/vfio", group), nil
}

// readBARs returns where the device's own memory lies on the bus.
func readBARs(path string) (bars []span, err error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var bar span
		if _, err := fmt.Sscan(line, &bar.first, &bar.last); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		bars = append(bars, bar)
	}
	return bars, err
}

func openNode(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		err = fmt.Errorf("%w; run as root, or: sudo chown $USER %s", err, path)
	case errors.Is(err, os.ErrNotExist):
		err = fmt.Errorf("%w; run: sudo modprobe vfio-pci", err)
	case errors.Is(err, unix.EBUSY):
		err = fmt.Errorf("%w; another program has this IOMMU group open, and must end first", err)
	}
	return file, err
}

func (d *Device) attachGroup() error {
	viable, err := groupViable(d.group)
	if err != nil {
		return fmt.Errorf("read the group's status: %w", err)
	}
	if !viable {
		return fmt.Errorf("its IOMMU group is not viable; unbind the other devices in /sys/kernel/iommu_groups/%s/devices, or move the drive to another slot",
			filepath.Base(d.group.Name()))
	}
	if err := setContainer(d.group, d.container); err != nil {
		return fmt.Errorf("put the group in a container: %w", err)
	}
	switch err := setIOMMU(d.container); {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("attach the IOMMU: %w; turn on interrupt remapping in the firmware, and boot without intremap=off", err)
	case err != nil:
		return fmt.Errorf("attach the IOMMU: %w; run: sudo modprobe vfio_iommu_type1", err)
	}
	return nil
}

// The PCI command register, and its bits.
const (
	commandOffset      = 4
	commandMemory      = 1 << 1
	commandBusMaster   = 1 << 2
	commandNoInterrupt = 1 << 10
)

func (d *Device) enable() error {
	config, err := regionOf(d.function, configRegion)
	if err != nil {
		return fmt.Errorf("find the configuration space: %w", err)
	}
	commandAt := int64(config.offset) + commandOffset
	var word [2]byte
	if _, err = d.function.ReadAt(word[:], commandAt); err == nil {
		command := binary.LittleEndian.Uint16(word[:]) | commandMemory | commandBusMaster | commandNoInterrupt
		_, err = d.function.WriteAt(binary.LittleEndian.AppendUint16(nil, command), commandAt)
	}
	if err != nil {
		return fmt.Errorf("turn on bus mastering: %w", err)
	}
	return nil
}

func (d *Device) mapRegisters() error {
	bar, err := regionOf(d.function, bar0Region)
	if err == nil {
		d.registers, err = unix.Mmap(int(d.function.Fd()), int64(bar.offset), int(bar.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return fmt.Errorf("map the registers (BAR 0): %w", err)
	}
	return nil
}

// Close gives the device back to the kernel, which stops its DMA, resets it and
// ends every mapping. From then on its registers read as all ones.
func (d *Device) Close() error {
	var failures error
	if d.registers != nil {
		failures = unix.Munmap(d.registers)
	}
	for _, file := range []*os.File{d.function, d.group, d.container} {
		if file != nil {
			failures = errors.Join(failures, file.Close())
		}
	}
	*d = Device{}
	unclosed.Delete(d)
	return failures
}
