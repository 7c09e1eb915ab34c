// Package vfio is a [device.Bus] over a real PCI device, through Linux's VFIO.
// It is part of the trusted base. The IOMMU confines the device to the memory
// that is mapped at the moment, with the access that was asked for.
//
// It works on Linux, on amd64 and arm64, with 4 KiB pages. Elsewhere [Open]
// returns an error that wraps [errors.ErrUnsupported].
package vfio

import "github.com/doorbell/doorbell/device"

var _ device.Physical = (*Device)(nil)

// gone is what the registers of an absent device read as.
const gone = ^uint32(0)

// IsPhysical implements [device.Physical].
func (*Device) IsPhysical() {}
