package devicetest

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// readsWholeCNS reports NVMe 1.2 or later. An older controller reads only the low bits of Identify's CNS.
func (h *harness) readsWholeCNS() bool { return h.bus.ReadRegister(nvme.RegVS) >= 0x00010200 }

func (h *harness) identifyController() nvme.ControllerInfo {
	data, completion := h.identify(nvme.CNSController)
	if !h.ended() && completion.Status() != nvme.StatusSuccess {
		h.breachOfCommand(h.latest()[0], "a legal Identify failed with %v", completion.Status())
	}
	return nvme.DecodeController(&data)
}

// identify is like exchange.
func (h *harness) identify(structure uint32) (data [nvme.IdentifyBytes]byte, completion nvme.Completion) {
	if h.ended() {
		return data, completion
	}
	var command nvme.Command
	command.SetOpcode(nvme.AdminIdentify)
	command.SetDword(10, structure)
	h.admin.latest = Exchange{Command: &command, IsAdmin: true}
	completion, err := h.host.Admin(command, &data)
	sent := h.admin.latest
	if h.sent = append(h.sent, &sent); err != nil {
		h.breachOfCommand(&sent, "%v", err)
	}
	return data, completion
}

// adminTap copies the latest admin command and its completion from the queues, since
// the adapter fills in a command's id and PRP, and keeps a wrong completion to itself.
type adminTap struct {
	buswatch.Bus
	below  device.Bus
	latest Exchange
}

// physicalTap keeps the mark that makes the adapter careful with a real drive.
type physicalTap struct{ *adminTap }

func (physicalTap) IsPhysical() {}

// wrap returns the bus that the adapter is to use.
func (t *adminTap) wrap(bus device.Bus) device.Bus {
	t.below = bus
	t.Attach(bus)
	if _, isPhysical := bus.(device.Physical); isPhysical {
		return physicalTap{t}
	}
	return t
}

// NewPages leaves the choice of the queues' memory to the bus.
func (t *adminTap) NewPages(count int) []byte { return device.NewPagesFor(t.below, count) }

func (t *adminTap) WriteRegister(register device.Register, value uint32) {
	switch register {
	case t.Doorbells.AdminTail:
		if command := t.AdminCommands.Command(t.Mappings); command != nil {
			t.latest = Exchange{Command: new(*command), IsAdmin: true}
		}
		t.AdminCommands.Advance()
	case t.Doorbells.AdminHead:
		if completion := t.AdminCompletions.TakeCompletion(t.Mappings); completion != nil {
			t.latest.Completion = new(*completion)
		}
	}
	t.Bus.WriteRegister(register, value)
}
