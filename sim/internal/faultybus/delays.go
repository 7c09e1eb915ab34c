package faultybus

import (
	"cmp"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
)

// This file makes starts, resets and admin commands take time, as much as the controller says that they may.

const timeoutUnit = 500 * time.Millisecond

// ReadyTimeout is how long the model says that a start or a reset may take.
func ReadyTimeout(d *scenario.Device) time.Duration { return cmp.Or(d.ReadyTimeout, timeoutUnit) }

// delays is what the controller has been told, and has yet to act on.
type delays struct {
	// Until readyAt, CSTS reads as heldStatus.
	readyAt    time.Duration
	heldStatus uint32
	enabled    bool
	// lastStatus is what the controller last showed.
	lastStatus uint32
	// An admin doorbell is passed on at adminAt.
	adminWaits bool
	adminAt    time.Duration
	adminTail  uint32
	// sleeps counts the host's since it last wrote a register, but for those within a delay.
	sleeps int
}

// PowerCut forgets what the controller was in the middle of.
func (b *Bus) PowerCut() { b.delays = delays{} }

// LeaveStarting enables the controller, as firmware or an earlier owner may have done just before.
func (b *Bus) LeaveStarting() {
	b.write(nvme.RegAQA, 1<<16|1)
	b.write(nvme.RegCC, nvme.CCEnable)
}

func (b *Bus) delayReady(enables bool) {
	now := b.host.Now()
	if b.adminWaits = false; enables == b.enabled || b.device.ReadyTime == 0 {
		return
	}
	if b.enabled && now < b.readyAt {
		b.host.Misused("the controller was reset while it was starting, which NVMe leaves undefined")
	}
	b.enabled, b.readyAt, b.heldStatus = enables, now+b.device.ReadyTime, b.lastStatus
	if !enables && b.lastStatus&nvme.CSTSReady == 0 {
		b.readyAt = 0 // one that never became ready has nothing to stop
	}
}

// readStatus keeps the read from the model during a delay, since the model moves on when it is read.
func (b *Bus) readStatus() uint32 {
	if b.readyAt != 0 && b.host.Now() < b.readyAt {
		return b.heldStatus
	}
	// The delay stands in for the model's own polls.
	for i := 0; b.readyAt != 0 && i <= b.device.ReadyPolls; i++ {
		b.below.ReadRegister(nvme.RegCSTS)
	}
	b.readyAt, b.lastStatus = 0, b.below.ReadRegister(nvme.RegCSTS)
	return b.lastStatus
}

func (b *Bus) delayAdmin(tail uint32) {
	if b.device.AdminTime == 0 {
		b.ringAdmin(tail)
		return
	}
	b.adminWaits, b.adminAt, b.adminTail = true, b.host.Now()+b.device.AdminTime, tail
}

// CatchUp has the controller do what has come due while the host slept.
func (b *Bus) CatchUp() {
	if b.adminWaits && b.host.Now() >= b.adminAt {
		b.adminWaits = false
		b.ringAdmin(b.adminTail)
	}
}

// Overslept is for a host that has just read a register. If the controller is taking its time,
// it returns how long a stall must be to outlast the host's own limit, and otherwise zero.
func (b *Bus) Overslept() time.Duration {
	// A command that is answered only after some more reads would then rightly be given up.
	if b.host.Now() < b.readyAt || b.adminWaits && b.armed>>AdminSlow&1 == 0 {
		return 2 * max(ReadyTimeout(b.device), time.Minute)
	}
	return 0
}

// Sleep returns how long a host sleeps that asks for so long. A clock may oversleep, and this one does
// during a long wait, which would otherwise take tens of thousands of polls.
func (b *Bus) Sleep(asked time.Duration) time.Duration {
	const parts = 32
	switch now := b.host.Now(); {
	case now < b.readyAt:
		return max(asked, min(b.device.ReadyTime/parts, b.readyAt-now))
	case b.adminWaits:
		return max(asked, min(b.device.AdminTime/parts, b.adminAt-now))
	}
	// By now it is no longer waiting for the model's few polls.
	if b.sleeps++; b.sleeps > parts {
		return max(asked, b.device.ReadyTimeout/parts)
	}
	return asked
}

// stateTimeout puts the timeout in CAP.TO, or in CRTO where it is too long for that.
func (b *Bus) stateTimeout(register device.Register, value uint32) uint32 {
	const hasCRTO = 1 << (59 - 32)
	units := uint32(b.device.ReadyTimeout / timeoutUnit)
	switch {
	case units == 0:
	case register == nvme.RegCAP:
		return value&^(0xff<<24) | min(units, 0xff)<<24
	case register == nvme.RegCAP+4 && units > 0xff:
		return value | hasCRTO
	case register == nvme.RegCRTO && units > 0xff:
		return units | 1<<16 // the high half is for a mode that the host does not choose
	}
	return value
}
