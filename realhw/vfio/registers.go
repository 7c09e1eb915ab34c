//go:build linux && (amd64 || arm64)

package vfio

import (
	"runtime/debug"
	"unsafe"

	"github.com/doorbell/doorbell/device"
)

// load and store are in assembly, so that each is exactly one 32-bit access,
// ordered against memory. An atomic store would also read the register.
func load(register *uint32) uint32
func store(register *uint32, value uint32)

// ReadRegister implements [device.Bus]. A register outside BAR 0 reads as all ones.
func (d *Device) ReadRegister(register device.Register) (value uint32) {
	value = gone
	if word := d.word(register); word != nil {
		defer surviveFault(debug.SetPanicOnFault(true))
		value = load(word)
	}
	return value
}

// WriteRegister implements [device.Bus]. A write outside BAR 0 is dropped.
func (d *Device) WriteRegister(register device.Register, value uint32) {
	if word := d.word(register); word != nil {
		defer surviveFault(debug.SetPanicOnFault(true))
		store(word, value)
	}
}

// word checks the offset, because doorbells lie where the device says they do.
func (d *Device) word(register device.Register) *uint32 {
	if register%4 != 0 || int(register)+4 > len(d.registers) {
		return nil
	}
	return (*uint32)(unsafe.Pointer(&d.registers[register]))
}

// surviveFault absorbs the SIGBUS that the kernel raises for the registers of a
// device that has lost power, or whose memory space is turned off.
func surviveFault(panickedOnFault bool) {
	debug.SetPanicOnFault(panickedOnFault)
	_ = recover()
}
