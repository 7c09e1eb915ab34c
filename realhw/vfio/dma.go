//go:build linux && (amd64 || arm64)

package vfio

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
)

// Map implements [device.Bus]. The memory stays alive until Unmap or Close. The
// pages on both sides of a mapping are unmapped, and an address is used
// again only after 4 GiB of others.
func (d *Device) Map(memory []byte, access device.Access) (device.IOVA, error) {
	switch {
	case d.container == nil:
		return 0, errors.New("vfio: Map on a closed device")
	case !device.IsPages(memory):
		return 0, errors.New("vfio: Map needs whole, aligned pages")
	case access == 0 || access&^(device.Read|device.Write) != 0:
		return 0, fmt.Errorf("vfio: Map with access %#x", access)
	}
	address, ok := d.space.take(memory)
	if !ok {
		return 0, fmt.Errorf("vfio: no room for %d bytes among the device's addresses", len(memory))
	}
	populate(memory)
	if err := mapDMA(d.container, memory, address, access); err != nil {
		d.space.release(address)
		return 0, fmt.Errorf("vfio: map %d bytes: %w%s", len(memory), err, adviceForMapError(err))
	}
	return address, nil
}

// populate writes to each page without changing it. For a read-only mapping of a
// page that was never written, the kernel pins its shared page of zeros, and the
// device would not see what we write later.
func populate(memory []byte) {
	for at := 0; at < len(memory); at += device.PageBytes {
		atomic.AddUint32((*uint32)(unsafe.Pointer(&memory[at])), 0)
	}
}

func adviceForMapError(err error) string {
	switch {
	case errors.Is(err, unix.ENOMEM):
		return "; mapped memory counts against the memlock limit: run as root, or raise it with ulimit -l"
	case errors.Is(err, unix.ENOSPC):
		return "; there are too many mappings: raise vfio_iommu_type1.dma_entry_limit"
	}
	return ""
}

// Unmap implements [device.Bus]. After an error the memory is still kept alive.
func (d *Device) Unmap(address device.IOVA) error {
	index, found := d.space.find(address)
	if !found {
		return fmt.Errorf("vfio: no mapping starts at %#x", address)
	}
	if err := unmapDMA(d.container, address, len(d.space.live[index].memory)); err != nil {
		return fmt.Errorf("vfio: unmap %#x: %w", address, err)
	}
	d.space.release(address)
	return nil
}
