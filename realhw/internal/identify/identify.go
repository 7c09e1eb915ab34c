// Package identify wraps a drive's Bus, to read and change its answers to the Identify command.
//
// A run resets the controller hundreds of times, and the adapter asks for the optional
// limits (CNS 06h) after each. A drive that lacks them adds an entry to its
// permanent error log for every request. So the drive is asked once, and later requests get its first answer.
//
// It also hides the optional commands that the drive is known to get wrong, and surveys its namespaces.
package identify

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// LimitsVersion is NVMe 1.2. An older drive is not asked for its limits at all.
const LimitsVersion = 0x00010200

// Drive is what is known of one drive. It outlives a Bus, which ends with a power cut.
type Drive struct {
	// Hidden are the optional commands that the drive is made to seem to lack.
	Hidden nvme.OptionalCommands
	// IsIdentified says that the next two are known: MAXCMD, and the subsystem's name if it has one.
	IsIdentified   bool
	MaxOutstanding int
	Subsystem      string
	Raw            Raw

	// limits is the answer to CNS 06h. It is all zeros, which means no limits, if the drive refused.
	limits      [nvme.IdentifyBytes]byte
	knowsLimits bool
}

// Raw has the drive's first answer for each structure, before any change. Limits is nil if it gave none.
type Raw struct{ Controller, Namespace, Limits []byte }

// Wrap returns the bus with the drive's answers changed. It relies on a host that
// sends one admin command at a time, and rings the head doorbell before it reads a reply.
func (d *Drive) Wrap(below device.Bus) device.Bus { return d.wrap(below, false) }

func (d *Drive) wrap(below device.Bus, surveying bool) device.Bus {
	d.knowsLimits = d.knowsLimits || below.ReadRegister(nvme.RegVS) < LimitsVersion
	b := &identifyBus{drive: d, surveying: surveying}
	b.Attach(below)
	return b
}

type identifyBus struct {
	buswatch.Bus
	drive *Drive
	// surveying is set for [Drive.Survey].
	surveying bool
	// sent is the last admin command, as the drive got it.
	sent nvme.Command
}

func (b *identifyBus) WriteRegister(register device.Register, value uint32) {
	switch register {
	case b.Doorbells.AdminTail:
		for queue := &b.AdminCommands; queue.Behind(value); queue.Advance() {
			if command := queue.Command(b.Mappings); command != nil {
				b.answerLimits(command)
				b.sent = *command
			}
		}
	case b.Doorbells.AdminHead:
		if completion := b.AdminCompletions.TakeCompletion(b.Mappings); completion != nil {
			b.readReply(completion.Status())
		}
	case nvme.RegCC:
		if b.surveying && value&nvme.CCEnable != 0 && HasOtherCommandSets(b) {
			value |= allCommandSets
		}
	}
	b.Bus.WriteRegister(register, value)
}

// replyTo returns the page that a command's reply goes to, if it asks for that structure of the NVM command set.
func (b *identifyBus) replyTo(command *nvme.Command, structure uint32) []byte {
	if command.Opcode() != nvme.AdminIdentify || command.Dword(10) != structure || command.Dword(11) != 0 {
		return nil
	}
	return b.Mappings.Bytes(device.IOVA(command.PRP1()), nvme.IdentifyBytes)
}

// answerLimits fills in the reply itself. The host still waits for a completion,
// so the drive gets a command that moves no data and that every controller has.
func (b *identifyBus) answerLimits(command *nvme.Command) {
	reply := b.replyTo(command, nvme.CNSLimits)
	if reply == nil || !b.drive.knowsLimits {
		return
	}
	copy(reply, b.drive.limits[:])
	var harmless nvme.Command
	harmless.SetOpcode(nvme.AdminGetFeatures)
	harmless.SetID(command.ID())
	harmless.SetDword(10, nvme.FeatureQueues)
	*command = harmless
}

// keepFirst copies the reply to the last command, if it is the first for that structure.
func (b *identifyBus) keepFirst(kept *[]byte, structure uint32) {
	if *kept == nil {
		*kept = slices.Clone(b.replyTo(&b.sent, structure))
	}
}

func (b *identifyBus) readReply(status nvme.Status) {
	if raw := &b.drive.Raw; status == nvme.StatusSuccess {
		b.keepFirst(&raw.Limits, nvme.CNSLimits)
		// A survey asks about another namespace, under another configuration.
		if !b.surveying {
			b.keepFirst(&raw.Controller, nvme.CNSController)
			b.keepFirst(&raw.Namespace, nvme.CNSNamespace)
		}
	}
	if reply := b.replyTo(&b.sent, nvme.CNSLimits); reply != nil {
		if b.drive.knowsLimits = true; status == nvme.StatusSuccess {
			copy(b.drive.limits[:], reply)
		}
	}
	if reply := b.replyTo(&b.sent, nvme.CNSNamespace); reply != nil && b.surveying {
		describePlainNamespace(reply)
	}
	if reply := b.replyTo(&b.sent, nvme.CNSController); reply != nil {
		b.drive.MaxOutstanding = nvme.DecodeController((*[nvme.IdentifyBytes]byte)(reply)).MaxOutstanding
		const oncs, subnqn, subnqnBytes = 520, 768, 256
		b.drive.IsIdentified = b.drive.IsIdentified || status == nvme.StatusSuccess
		b.drive.Subsystem, _, _ = strings.Cut(string(reply[subnqn:][:subnqnBytes]), "\x00")
		binary.LittleEndian.PutUint16(reply[oncs:], binary.LittleEndian.Uint16(reply[oncs:])&^uint16(b.drive.Hidden))
	}
}
