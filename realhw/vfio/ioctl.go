//go:build linux && (amd64 || arm64)

package vfio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
)

// The requests and structures in this file are those of <linux/vfio.h>.
const (
	requestSetIOMMU     = 0x3b66
	requestGroupStatus  = 0x3b67
	requestSetContainer = 0x3b68
	requestDeviceFD     = 0x3b6a
	requestRegionInfo   = 0x3b6c
	requestIOMMUInfo    = 0x3b70
	requestMapDMA       = 0x3b71
	requestUnmapDMA     = 0x3b72

	type1v2IOMMU     = 3
	statusViable     = 1 << 0
	bar0Region       = 0
	configRegion     = 7
	mapRead          = 1 << 0
	mapWrite         = 1 << 1
	capabilityRanges = 1
)

func ioctl[T any](file *os.File, request uintptr, argument *T) (uintptr, error) {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(argument)))
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}

func groupViable(group *os.File) (bool, error) {
	status := struct{ argsz, flags uint32 }{argsz: 8}
	_, err := ioctl(group, requestGroupStatus, &status)
	return status.flags&statusViable != 0, err
}

func setContainer(group, container *os.File) error {
	return unix.IoctlSetPointerInt(int(group.Fd()), requestSetContainer, int(container.Fd()))
}

// setIOMMU asks for real translation, which a no-IOMMU group cannot give.
func setIOMMU(container *os.File) error {
	return unix.IoctlSetInt(int(container.Fd()), requestSetIOMMU, type1v2IOMMU)
}

func openFunction(group *os.File, bdf string) (*os.File, error) {
	name := []byte(bdf + "\x00")
	descriptor, err := ioctl(group, requestDeviceFD, &name[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(descriptor, bdf), nil
}

type region struct {
	argsz, _, index, _ uint32
	size, offset       uint64
}

func regionOf(function *os.File, index uint32) (region, error) {
	info := region{argsz: uint32(unsafe.Sizeof(region{})), index: index}
	_, err := ioctl(function, requestRegionInfo, &info)
	return info, err
}

// mapDMA needs memory that is on the heap, where Go does not move it.
func mapDMA(container *os.File, memory []byte, address device.IOVA, access device.Access) error {
	request := struct {
		argsz, flags      uint32
		vaddr, iova, size uint64
	}{argsz: 32, vaddr: uint64(uintptr(unsafe.Pointer(&memory[0]))), iova: uint64(address), size: uint64(len(memory))}
	if access&device.Read != 0 {
		request.flags |= mapRead
	}
	if access&device.Write != 0 {
		request.flags |= mapWrite
	}
	_, err := ioctl(container, requestMapDMA, &request)
	return err
}

func unmapDMA(container *os.File, address device.IOVA, sizeBytes int) error {
	request := struct {
		argsz, _   uint32
		iova, size uint64
	}{argsz: 24, iova: uint64(address), size: uint64(sizeBytes)}
	if _, err := ioctl(container, requestUnmapDMA, &request); err != nil {
		return err
	}
	if request.size != uint64(sizeBytes) {
		return fmt.Errorf("the kernel unmapped %d bytes of %d", request.size, sizeBytes)
	}
	return nil
}

// validRanges returns the addresses that the IOMMU can map: at least one range.
func validRanges(container *os.File) ([]span, error) {
	var info [4096]byte
	order := binary.NativeEndian
	order.PutUint32(info[:], uint32(len(info)))
	if _, err := ioctl(container, requestIOMMUInfo, &info); err != nil {
		return nil, fmt.Errorf("ask the IOMMU for its limits: %w", err)
	}
	if pageSizes := order.Uint64(info[8:]); pageSizes&device.PageBytes == 0 {
		return nil, fmt.Errorf("the IOMMU cannot map 4 KiB pages (its sizes are %#x)", pageSizes)
	}
	// Each capability starts with its id, a version, and the offset of the next.
	for at := order.Uint32(info[16:]); at != 0; at = order.Uint32(info[at+4:]) {
		if count := order.Uint32(info[at+8:]); order.Uint16(info[at:]) == capabilityRanges && count > 0 {
			valid := make([]span, count)
			for i := range valid {
				pair := info[int(at)+16+16*i:]
				valid[i] = span{device.IOVA(order.Uint64(pair)), device.IOVA(order.Uint64(pair[8:]))}
			}
			return valid, nil
		}
	}
	return nil, errors.New("the kernel does not list the IOMMU's valid addresses; use Linux 5.4 or later")
}
