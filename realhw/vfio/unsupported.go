//go:build !linux || !(amd64 || arm64)

package vfio

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/doorbell/doorbell/device"
)

var errUnsupported = fmt.Errorf("vfio: needs Linux on amd64 or arm64, not %s on %s: %w",
	runtime.GOOS, runtime.GOARCH, errors.ErrUnsupported)

// Device is an open PCI device. There is none on this system.
type Device struct{}

// Open fails on this system.
func Open(bdf string) (*Device, error) { return nil, errUnsupported }

func (*Device) ReadRegister(device.Register) uint32            { return gone }
func (*Device) WriteRegister(device.Register, uint32)          {}
func (*Device) Map([]byte, device.Access) (device.IOVA, error) { return 0, errUnsupported }
func (*Device) Unmap(device.IOVA) error                        { return errUnsupported }
func (*Device) Close() error                                   { return nil }
