package vm

import (
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// Steady wraps the Bus of one of the rig's drives, so that a reset under load
// does not crash QEMU. QEMU 7.2 can die of a segmentation fault when CC.EN is
// cleared just after doorbells were rung. The wrapper sleeps first, and QEMU
// fetches the commands meanwhile, in the same loop that ends the guest's sleep.
// So the rig does not try a reset that meets commands yet to be fetched.
//
// The wrapper also calls [ReportProgress] for as long as the drive is being sent commands.
func Steady(bus device.Bus) device.Bus { return &steadyBus{Bus: bus} }

type steadyBus struct {
	device.Bus
	writes     uint64
	reportedAt time.Time
}

func (*steadyBus) IsPhysical() {}

func (b *steadyBus) WriteRegister(register device.Register, value uint32) {
	// The guest's clock is slow to read.
	if b.writes++; b.writes%16 == 0 && time.Since(b.reportedAt) > 250*time.Millisecond {
		ReportProgress()
		b.reportedAt = time.Now()
	}
	if register == nvme.RegCC && value&nvme.CCEnable == 0 {
		// The first sleep may be ended by a turn of the loop that had already begun.
		time.Sleep(time.Millisecond)
		time.Sleep(time.Millisecond)
	}
	b.Bus.WriteRegister(register, value)
}
