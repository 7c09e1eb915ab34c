package realhw

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// realisticDrive adds to a benchDrive what real drives do and the model does not.
type realisticDrive struct {
	*benchDrive
	clock benchClock

	// Each change of CC.EN shows after readyTime. CAP.TO and CRTO state capTimeout and crtoTimeout, if those are set.
	readyTime, capTimeout, crtoTimeout time.Duration
	enabled                            bool
	readyAt                            time.Duration
	// version replaces VS, unless zero.
	version uint32

	// answer gives the status field of a command, DNR included. With success the model runs it.
	answer func(*nvme.Command) nvme.Status
	// onAdmin may change the reply to an admin command, and returns its status.
	onAdmin func(command *nvme.Command, reply []byte) nvme.Status

	ioAnswers buswatch.Queue
	// adminCommands and ioCommands are all that it got.
	adminCommands, ioCommands []nvme.Command
}

const doNotRetry nvme.Status = 1 << 14

func newRealisticDrive(t *testing.T, config model.Config) *realisticDrive {
	return &realisticDrive{benchDrive: benchNewDrive(t, config)}
}

func (d *realisticDrive) config(suites Suites) Config {
	return Config{Target: Target{Bus: d, Serial: "MODEL-0001"}, Suites: suites, clock: &d.clock}
}

func (d *realisticDrive) ReadRegister(register device.Register) uint32 {
	const halfSecond, hasCRTO = 500 * time.Millisecond, 1 << 27
	value := d.benchDrive.ReadRegister(register)
	switch {
	case value == ^uint32(0):
	case register == nvme.RegCAP && d.capTimeout != 0:
		return value&^(0xff<<24) | uint32(d.capTimeout/halfSecond)<<24
	case register == nvme.RegCAP+4 && d.crtoTimeout != 0:
		return value | hasCRTO
	case register == nvme.RegCRTO:
		return uint32(d.crtoTimeout / halfSecond)
	case register == nvme.RegVS && d.version != 0:
		return d.version
	case register == nvme.RegCSTS && d.clock.now < d.readyAt:
		return value ^ nvme.CSTSReady
	}
	return value
}

func (d *realisticDrive) WriteRegister(register device.Register, value uint32) {
	switch register {
	case nvme.RegCC:
		if enables := value&nvme.CCEnable != 0; enables != d.enabled {
			d.enabled, d.readyAt = enables, d.clock.now+d.readyTime
		}
	case d.bus.Doorbells.AdminTail:
		d.ringAdmin(value)
		return
	case d.bus.Doorbells.Tail:
		d.ringIO(value)
		return
	}
	d.benchDrive.WriteRegister(register, value)
}

func setStatusField(completion *nvme.Completion, field nvme.Status) {
	binary.LittleEndian.PutUint16(completion[nvme.PhaseByte:], uint16(field)<<1|uint16(completion[nvme.PhaseByte]&1))
}

func (d *realisticDrive) ringAdmin(tail uint32) {
	command := *d.bus.AdminCommands.Command(d.bus.Mappings)
	if d.adminCommands = append(d.adminCommands, command); command.Opcode() == nvme.AdminCreateCQ {
		d.ioAnswers, _ = buswatch.CreatedBy(&command)
	}
	d.benchDrive.WriteRegister(d.bus.Doorbells.AdminTail, tail)
	if completion := d.bus.AdminCompletions.TakeCompletion(d.bus.Mappings); completion != nil && d.onAdmin != nil {
		if status := d.onAdmin(&command, d.bus.Mappings.Bytes(device.IOVA(command.PRP1()), nvme.IdentifyBytes)); status != nvme.StatusSuccess {
			setStatusField(completion, status)
		}
	}
}

func (d *realisticDrive) ringIO(tail uint32) {
	failed := map[nvme.CommandID]nvme.Status{}
	d.onCommand = func(command *nvme.Command) {
		if d.ioCommands = append(d.ioCommands, *command); d.answer == nil {
			return
		}
		if status := d.answer(command); status != nvme.StatusSuccess {
			failed[command.ID()] = status
			benchIgnore(command)
		}
	}
	d.benchDrive.WriteRegister(d.bus.Doorbells.Tail, tail)
	for completion := d.ioAnswers.TakeCompletion(d.bus.Mappings); completion != nil; completion = d.ioAnswers.TakeCompletion(d.bus.Mappings) {
		if status, fails := failed[completion.ID()]; fails {
			setStatusField(completion, status)
		}
	}
}

// failNth has the drive fail the nth command of an opcode that addresses no guard block, counting from 1.
func (d *realisticDrive) failNth(n int, opcode nvme.Opcode, status nvme.Status) {
	d.answer = func(c *nvme.Command) nvme.Status {
		isGuard := (opcode == nvme.OpRead || opcode == nvme.OpWrite) && (c.LBA() < guardBlocks || c.LBA() >= 1<<20-guardBlocks)
		if c.Opcode() == opcode && !isGuard {
			if n--; n == 0 {
				return status
			}
		}
		return nvme.StatusSuccess
	}
}

// onIdentify and onHealth return an onAdmin that changes one structure.
func onIdentify(structure uint32, change func(reply []byte)) func(*nvme.Command, []byte) nvme.Status {
	return func(c *nvme.Command, reply []byte) nvme.Status {
		if c.Opcode() == nvme.AdminIdentify && c.Dword(10) == structure {
			change(reply)
		}
		return nvme.StatusSuccess
	}
}

func onHealth(change func(log []byte)) func(*nvme.Command, []byte) nvme.Status {
	const healthLog = 0x02
	return func(c *nvme.Command, reply []byte) nvme.Status {
		if c.Opcode() == nvme.AdminGetLogPage && uint8(c.Dword(10)) == healthLog {
			change(reply)
		}
		return nvme.StatusSuccess
	}
}

func (d *realisticDrive) got(matches func(nvme.Command) bool) bool {
	return slices.ContainsFunc(d.ioCommands, matches)
}
