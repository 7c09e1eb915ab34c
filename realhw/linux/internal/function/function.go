// Package function makes a PCI function of an NVMe controller: configuration space, two BARs, MSI and MSI-X.
//
// It leaves out the PCI Express and power management capabilities, the interrupt pin and 64-bit
// BARs, which QEMU's proxy cannot carry or Linux does not need. It serves one goroutine at a time.
package function

import (
	"encoding/binary"
	"math/bits"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// Offsets in configuration space.
const (
	commandAt, statusAt, classAt = 0x04, 0x06, 0x09
	registersBAR, vectorsBAR     = 0x10, 0x20
	subsystemAt, capabilitiesAt  = 0x2c, 0x34
	interruptLineAt              = 0x3c
	msiAt, msixAt                = 0x40, 0x50
)

const (
	deviceID = 0xd00b

	decodesMemory, mastersBus, disablesPin = 1 << 1, 1 << 2, 1 << 10
	hasCapabilities                        = 1 << 4

	// minRegisterBytes is the smallest BAR that NVMe allows.
	minRegisterBytes = 16 << 10
)

var le = binary.LittleEndian

// Function is the function of one boot.
type Function struct {
	bus device.Bus
	// writable has the bits of config that the guest may change.
	config, writable [256]byte
	registerBytes    uint32
	vectors
}

// New returns a function as it is at power-on. It has an MSI-X vector for each queue, unless msiOnly is set.
func New(bus device.Bus, queues int, msiOnly bool) *Function {
	end := buswatch.ReadCapabilities(bus).SubmissionDoorbell(uint16(queues))
	f := &Function{bus: bus, registerBytes: max(minRegisterBytes, uint32(1)<<bits.Len32(end-1))}
	for _, at := range []int{0, subsystemAt} {
		le.PutUint32(f.config[at:], model.VendorID|deviceID<<16)
	}
	le.PutUint16(f.writable[commandAt:], decodesMemory|mastersBus|disablesPin)
	f.config[statusAt] = hasCapabilities
	copy(f.config[classAt:], "\x02\x08\x01") // NVM Express, non-volatile memory, mass storage
	le.PutUint32(f.writable[registersBAR:], -f.registerBytes)
	f.config[capabilitiesAt], f.writable[interruptLineAt] = msiAt, 0xff
	if f.addMSI(); !msiOnly {
		f.addMSIX(queues)
	}
	return f
}

// ReadConfig gives zeros past the 256 bytes that there are.
func (f *Function) ReadConfig(offset, sizeBytes int) (value uint32) {
	for i := range sizeBytes {
		if offset+i < len(f.config) {
			value |= uint32(f.config[offset+i]) << (8 * i)
		}
	}
	return value
}

func (f *Function) WriteConfig(offset, sizeBytes int, value uint32) {
	for at := offset; at < min(offset+sizeBytes, len(f.config)); at, value = at+1, value>>8 {
		f.config[at] = f.config[at]&^f.writable[at] | byte(value)&f.writable[at]
	}
}

// MastersBus reports whether the guest allows DMA.
func (f *Function) MastersBus() bool { return f.config[commandAt]&mastersBus != 0 }

// within returns the offset of an address into a BAR, if that decodes it.
func (f *Function) within(bar int, sizeBytes uint32, address uint64) (uint32, bool) {
	offset := address - uint64(le.Uint32(f.config[bar:]))
	return uint32(offset), f.config[commandAt]&decodesMemory != 0 && offset < uint64(sizeBytes)
}

// ReadMemory reads 8 bytes as two dwords, the low one first.
func (f *Function) ReadMemory(address uint64, sizeBytes int) uint64 {
	if sizeBytes == 8 {
		return f.ReadMemory(address, 4) | f.ReadMemory(address+4, 4)<<32
	}
	dword := ^uint32(0)
	if offset, ok := f.within(registersBAR, f.registerBytes, address&^3); ok {
		dword = f.bus.ReadRegister(device.Register(offset))
	} else if offset, ok := f.within(vectorsBAR, f.vectorBytes(), address&^3); ok {
		dword = f.readVectors(offset)
	}
	return uint64(dword) >> (8 * (address & 3)) & (1<<(8*sizeBytes) - 1)
}

// WriteMemory takes a write of under 4 bytes as one of the whole dword. NVMe leaves that undefined.
func (f *Function) WriteMemory(address uint64, sizeBytes int, value uint64) {
	if offset, ok := f.within(registersBAR, f.registerBytes, address); ok {
		f.bus.WriteRegister(device.Register(offset), uint32(value))
	} else if offset, ok := f.within(vectorsBAR, f.vectorBytes(), address&^3); ok {
		f.writeVectors(offset, uint32(value))
	}
	if sizeBytes == 8 {
		f.WriteMemory(address+4, 4, value>>32)
	}
}
