package faultybus

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// refused is a command that any controller answers with an error, having done nothing: it asks for feature 0, which is reserved.
func refused(id nvme.CommandID) (command nvme.Command) {
	command.SetOpcode(nvme.AdminGetFeatures)
	command.SetID(id)
	return command
}

// ringAdmin relies on a host that sends one admin command at a time.
func (b *Bus) ringAdmin(tail uint32) {
	queue := b.above.AdminCommands
	queue.Next = (tail + queue.Entries - 1) % max(queue.Entries, 1)
	command := queue.Command(b.above.Mappings)
	if command == nil {
		b.below.WriteRegister(nvme.RegDoorbells, tail)
		return
	}
	sent := *command
	identifies, structure := sent.Opcode() == nvme.AdminIdentify, sent.Dword(10)
	asksLimits := identifies && structure == nvme.CNSLimits
	switch {
	case b.due(AdminSlow):
		b.slowTail, b.slowReads = tail, 3
		return
	case b.due(AdminHang):
		b.adminHung = true
		return
	case b.due(AdminFatal):
		b.below.Fail()
	case b.due(AdminWrongID):
		command.SetID(sent.ID() + 1)
	// The limits are optional, so to refuse them is no failure.
	case asksLimits && b.variant.refusesLimits, !asksLimits && b.due(AdminError):
		*command = refused(sent.ID())
	}
	b.below.WriteRegister(nvme.RegDoorbells, tail)
	*command = sent
	if reply := b.above.Mappings.From(device.IOVA(sent.PRP1())); identifies && len(reply) >= nvme.IdentifyBytes {
		if b.device.Noise != 0 {
			b.addNoise(structure, reply)
		}
		b.variant.describe(structure, reply)
		b.spoil(structure, reply)
	}
}
