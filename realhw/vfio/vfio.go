// Package vfio is a [device.Bus] over a real PCI device, through Linux's VFIO.
// It is part of the trusted base. The IOMMU confines the device to the memory
// that is mapped at the moment, with the access that was asked for.
//
//   - Each mapping has an unmapped page on each side.
//   - An address is used again only after 4 GiB of others, and none lies in the device's own BARs.
//   - The registers of a device that is gone or closed read as all ones.
//
// It refuses VFIO's no-IOMMU mode. It works on Linux 5.4 or later,
// on amd64 and arm64, with 4 KiB pages. Elsewhere [Open]
// returns an error that wraps [errors.ErrUnsupported].
package vfio

import "github.com/doorbell/doorbell/device"

var _ device.Physical = (*Device)(nil)

// gone is what the registers of an absent device read as.
const gone = ^uint32(0)

// IsPhysical implements [device.Physical].
func (*Device) IsPhysical() {}
