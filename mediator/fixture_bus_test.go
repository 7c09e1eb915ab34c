package mediator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	adminDoorbell  = nvme.RegDoorbells
	submitDoorbell = nvme.RegDoorbells + 8
)

type mapping struct {
	memory []byte
	access device.Access
}

// spyBus is the model, with a record of what crosses its bus. It takes no lock,
// so the race detector sees any two calls that the mediator fails to serialize.
type spyBus struct {
	*model.Controller
	mapped         map[device.IOVA]mapping
	registerWrites int
	// sent holds the I/O commands, as the queue held them at their doorbell.
	sent       []nvme.Command
	atDoorbell func(nvme.Command)
	doorbells  int
	tail       uint32

	// failMap fails that Map from now, counting from 1.
	failMap   int
	failUnmap bool

	adminAddress          device.IOVA
	commands, completions []byte
}

func newSpyBus(t testing.TB, config model.Config) *spyBus {
	controller, err := model.New(config)
	require.NoError(t, err)
	return &spyBus{Controller: controller, mapped: map[device.IOVA]mapping{}}
}

func (b *spyBus) Map(memory []byte, access device.Access) (device.IOVA, error) {
	if b.failMap--; b.failMap == 0 {
		return 0, errInjected
	}
	address, err := b.Controller.Map(memory, access)
	b.mapped[address] = mapping{memory, access}
	return address, err
}

func (b *spyBus) Unmap(address device.IOVA) error {
	if b.failUnmap {
		return errInjected
	}
	delete(b.mapped, address)
	return b.Controller.Unmap(address)
}

func (b *spyBus) WriteRegister(register device.Register, value uint32) {
	b.registerWrites++
	switch register {
	case nvme.RegASQ:
		b.adminAddress = device.IOVA(value)
	case nvme.RegASQ + 4:
		b.adminAddress |= device.IOVA(value) << 32
	case adminDoorbell:
		b.findQueues(commandBefore(b.mapped[b.adminAddress].memory, value))
	case submitDoorbell:
		for b.doorbells++; b.tail != value; {
			b.tail = (b.tail + 1) % uint32(len(b.commands)/nvme.CommandBytes)
			command := commandBefore(b.commands, b.tail)
			b.sent = append(b.sent, command)
			if b.atDoorbell != nil {
				b.atDoorbell(command)
			}
		}
	}
	b.Controller.WriteRegister(register, value)
}

func (b *spyBus) findQueues(admin nvme.Command) {
	memory, entries := b.mapped[device.IOVA(admin.PRP1())].memory, admin.Dword(10)>>16+1
	switch admin.Opcode() {
	case nvme.AdminCreateSQ:
		b.commands, b.tail = memory[:entries*nvme.CommandBytes], 0
	case nvme.AdminCreateCQ:
		b.completions = memory[:entries*nvme.CompletionBytes]
	}
}

func commandBefore(ring []byte, tail uint32) nvme.Command {
	return nvme.Command(ring[((int(tail)-1)*nvme.CommandBytes+len(ring))%len(ring):])
}

// at returns the mapped memory from an address to the end of its mapping, or nil.
func (b *spyBus) at(address nvme.IOVA) []byte {
	for start, m := range b.mapped {
		if offset := device.IOVA(address) - start; offset < device.IOVA(len(m.memory)) {
			return m.memory[offset:]
		}
	}
	return nil
}

func (b *spyBus) isReady() bool { return b.ReadRegister(nvme.RegCSTS)&nvme.CSTSReady != 0 }
