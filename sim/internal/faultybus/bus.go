// Package faultybus stands between the tap and a controller. It makes the controller describe
// itself as others do, take its time, and fail where the model never does: in mapping
// memory, and in coming up.
//
// Each failure but removal strikes once, so a host that overlooked it would get
// through. That is what lets a check see that it was overlooked.
package faultybus

import (
	"cmp"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/sim/internal/disk"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Failure is something that can be armed. Its argument counts the chances that it lets by, unless stated.
type Failure uint8

const (
	MapFails Failure = iota
	UnmapFails
	// Removed has registers read as all ones, until Repair.
	Removed
	NeverReady
	FatalStart
	AdminError
	AdminHang
	AdminFatal
	AdminWrongID
	// AdminSlow is no failure: the command is answered only after a few reads of a register.
	AdminSlow
	// Unusable describes a controller that Doorbell does not support. The argument picks the flaw.
	Unusable
	// OtherDrive describes another drive.
	OtherDrive
	// Failures counts them.
	Failures
)

// Host is what the bus needs of its surroundings.
type Host interface {
	// Admits is asked when a failure is due. If it says yes, the failure strikes.
	Admits(Failure) bool
	Now() time.Duration
	// Misused tells of an access that no host may make.
	Misused(what string)
}

// Controller is the model, or a drive. It has answered an admin command when its doorbell returns.
type Controller interface {
	device.Bus
	// Fail has it show a fatal status and do nothing, until it is reset.
	Fail()
}

// Bus is a device.Bus.
type Bus struct {
	// above is the bus that calls this one, and knows the mappings and the admin queue.
	above   *buswatch.Bus
	below   Controller
	host    Host
	device  *scenario.Device
	variant variant
	delays
	conduct
	// identified counts the descriptions of the namespace.
	identified uint64

	armed     uint16
	arguments [Failures]uint64
	removed   bool
	// Until the next write of CC, these bits of CSTS read as 0, and as 1.
	statusCleared, statusSet uint32
	// adminHung holds until then too.
	adminHung bool

	// A slow command's doorbell is passed on after slowReads more reads.
	slowTail  uint32
	slowReads int
}

const errRefused disk.Failure = "the IOMMU refused"

// Attach starts the bus afresh, with the variant, noise and delays that the settings have.
func (b *Bus) Attach(above *buswatch.Bus, controller Controller, settings *scenario.Device, host Host) {
	*b = Bus{above: above, below: controller, device: settings, variant: variants[settings.Variant], host: host}
}

// Arm makes a failure wait for its chance.
func (b *Bus) Arm(f Failure, argument uint64) {
	b.armed |= 1 << f
	b.arguments[f] = argument
}

// Repair disarms everything, and puts back a controller that was removed.
func (b *Bus) Repair() { b.armed, b.removed = 0, false }

// Stalls reports whether the host waits for something that the bus keeps from it, so that no real time need pass.
func (b *Bus) Stalls() bool { return b.statusCleared != 0 || b.adminHung || b.removed }

// due counts one chance for a failure, and reports whether it strikes.
func (b *Bus) due(f Failure) bool {
	if b.armed>>f&1 != 0 && b.arguments[f] > 0 {
		b.arguments[f]--
		return false
	}
	return b.strikes(f)
}

func (b *Bus) strikes(f Failure) bool {
	if b.armed>>f&1 == 0 || !b.host.Admits(f) {
		return false
	}
	b.armed &^= 1 << f
	return true
}

func (b *Bus) Map(memory []byte, access device.Access) (device.IOVA, error) {
	if b.due(MapFails) {
		return 0, errRefused
	}
	return b.below.Map(memory, access)
}

func (b *Bus) Unmap(address device.IOVA) error {
	if b.due(UnmapFails) {
		return errRefused
	}
	b.judgeUnmap(address)
	return b.below.Unmap(address)
}

func (b *Bus) ReadRegister(register device.Register) uint32 {
	if b.due(Removed) {
		b.removed = true
		b.below.Fail()
	}
	if b.removed {
		return ^uint32(0)
	}
	if b.slowReads > 0 {
		if b.slowReads--; b.slowReads == 0 {
			b.ringAdmin(b.slowTail)
		}
	}
	b.CatchUp()
	value := b.readBelow(register)
	switch register {
	case nvme.RegCSTS:
		return value&^b.statusCleared | b.statusSet
	case nvme.RegVS:
		return cmp.Or(b.variant.version, value)
	}
	if flaw := b.flaw(); flaw.inRegister != nil && flaw.register == register && b.strikes(Unusable) {
		return flaw.inRegister(value, b.device.Noise)
	}
	return value
}

func (b *Bus) readBelow(register device.Register) (value uint32) {
	if register == nvme.RegCSTS {
		value = b.readStatus()
	} else {
		value = b.stateTimeout(register, b.below.ReadRegister(register))
	}
	if b.device.Noise != 0 {
		value = b.noisyRegister(register, value)
	}
	return value
}

func (b *Bus) WriteRegister(register device.Register, value uint32) {
	b.judgeWrite(register, value)
	b.write(register, value)
}

func (b *Bus) write(register device.Register, value uint32) {
	switch b.sleeps = 0; {
	case b.removed:
		return
	case register == nvme.RegDoorbells:
		b.delayAdmin(value)
		return
	case register == nvme.RegCC:
		b.configure(value&nvme.CCEnable != 0)
	}
	b.below.WriteRegister(register, value)
}

func (b *Bus) configure(enables bool) {
	b.statusCleared, b.statusSet, b.slowReads, b.adminHung = 0, 0, 0, false
	b.delayReady(enables)
	switch {
	case !enables:
	case b.due(NeverReady):
		b.statusCleared = nvme.CSTSReady
	case b.due(FatalStart):
		b.statusSet, b.readyAt = nvme.CSTSFatal, 0
	}
}
