package adapter

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	allOnes = ^uint32(0)
	// readyGrace is added to the controller's own timeout, which counts in steps of this size and may be 0.
	readyGrace = 500 * time.Millisecond
	firstPause = 10 * time.Microsecond
	maxPause   = 10 * time.Millisecond
	// ccShutdown is CC.SHN, which an earlier owner may have left set.
	ccShutdown = 3 << 14
)

var errGone = errors.New("adapter: the controller is gone: its registers read as all ones")

// Disable resets the controller. It returns nil only after reading CSTS.RDY as
// 0, from when no command can run any more. Those that were outstanding may have
// taken effect in whole or in part, and will never complete. After an error they
// may still be running, so their memory must stay mapped.
func (a *Adapter) Disable() error {
	if a.state == closed {
		return nil
	}
	a.state = unknown
	configuration := a.bus.ReadRegister(nvme.RegCC)
	if configuration == allOnes {
		return errGone
	}
	if configuration&nvme.CCEnable != 0 {
		// RDY is also 0 in a controller that is still starting, and NVMe leaves
		// a reset at that moment undefined. One that never starts is reset anyway.
		a.awaitStatus(startedOrFailed)
	}
	a.bus.WriteRegister(nvme.RegCC, configuration&^(nvme.CCEnable|ccShutdown))
	switch status := a.awaitStatus(stoppedOrGone); {
	case status == allOnes:
		return errGone
	case status&nvme.CSTSReady != 0:
		return fmt.Errorf("adapter: reset failed: CSTS.RDY is still 1 after %v", a.readyTimeout)
	}
	a.state = halted
	return nil
}

// start enables a halted controller, with an empty admin queue pair.
func (a *Adapter) start() error {
	a.state = unknown
	a.admin.empty()
	a.bus.WriteRegister(nvme.RegAQA, (adminEntries-1)<<16|(adminEntries-1))
	a.writeRegister64(nvme.RegASQ, uint64(a.admin.commands.address))
	a.writeRegister64(nvme.RegACQ, uint64(a.admin.completions.address))
	// The fields left zero choose the NVM command set and 4 KiB pages.
	a.bus.WriteRegister(nvme.RegCC, nvme.CCEntrySizes|nvme.CCEnable)
	switch status := a.awaitStatus(startedOrFailed); {
	case status == allOnes:
		return errGone
	case status&nvme.CSTSFatal != 0:
		return errors.New("adapter: the controller reported a fatal status while starting")
	case status&nvme.CSTSReady == 0:
		return fmt.Errorf("adapter: start failed: CSTS.RDY is still 0 after %v", a.readyTimeout)
	}
	// The admin queue cannot be made without an interrupt, so mask it.
	a.bus.WriteRegister(nvme.RegINTMS, 1)
	return nil
}

func startedOrFailed(status uint32) bool { return status&(nvme.CSTSReady|nvme.CSTSFatal) != 0 }
func stoppedOrGone(status uint32) bool   { return status&nvme.CSTSReady == 0 || status == allOnes }

// awaitStatus reads CSTS until it is as wanted or time is up, and returns the last reading.
func (a *Adapter) awaitStatus(wanted func(status uint32) bool) (status uint32) {
	a.await(a.readyTimeout, func() bool {
		status = a.bus.ReadRegister(nvme.RegCSTS)
		return wanted(status)
	})
	return status
}

// await asks until done says yes. It always asks once after the deadline, so
// that a stall of the host is not blamed on the controller.
func (a *Adapter) await(timeout time.Duration, done func() bool) {
	deadline := a.clock.Now() + timeout
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		late := a.clock.Now() >= deadline
		if done() || late {
			return
		}
		a.clock.Sleep(pause)
	}
}

func checkCapabilities(c nvme.Capabilities) error {
	switch {
	case !c.NVMCommandSet():
		return errors.New("adapter: the controller lacks the NVM command set (CAP.CSS)")
	case c.MinPageBytes() != device.PageBytes:
		return fmt.Errorf("adapter: the controller needs pages of %d bytes or more (CAP.MPSMIN); only %d is supported",
			c.MinPageBytes(), device.PageBytes)
	case c.QueueEntries() < 2:
		return errors.New("adapter: the controller's queues hold no command (CAP.MQES is 0)")
	}
	return nil
}

func (a *Adapter) readRegister64(low device.Register) uint64 {
	return uint64(a.bus.ReadRegister(low)) | uint64(a.bus.ReadRegister(low+4))<<32
}

func (a *Adapter) writeRegister64(low device.Register, value uint64) {
	a.bus.WriteRegister(low, uint32(value))
	a.bus.WriteRegister(low+4, uint32(value>>32))
}
