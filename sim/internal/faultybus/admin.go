package faultybus

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// refused is a command that any controller answers with an error, having done nothing: it asks for feature 0, which is reserved.
func refused(id nvme.CommandID) (command nvme.Command) {
	command.SetOpcode(nvme.AdminGetFeatures)
	command.SetID(id)
	return command
}

// lastEntry relies on a host that sends one admin command at a time, and has admin queues of one size.
func lastEntry(queue buswatch.Queue, tail uint32) *buswatch.Queue {
	queue.Next = (tail + queue.Entries - 1) % max(queue.Entries, 1)
	return &queue
}

// adminCommand returns the command that a doorbell is for, in place, or nil if it is not mapped.
func (b *Bus) adminCommand(tail uint32) *nvme.Command {
	return lastEntry(b.above.AdminCommands, tail).Command(b.above.Mappings)
}

// varyRefusal gives the controller's refusal of an admin command another status. Some are zero in their low byte.
func (b *Bus) varyRefusal(tail uint32) {
	address := lastEntry(b.above.AdminCompletions, tail).NextAddress(nvme.CompletionBytes)
	if entry := b.above.Mappings.Bytes(address, nvme.CompletionBytes); entry != nil {
		(*nvme.Completion)(entry).SetStatus(among[nvme.Status](b.device.Noise, 0x002, 0x100, 0x300, 0x700, 0x006, 0x180, 0x7ff))
	}
}

func (b *Bus) ringAdmin(tail uint32) {
	command := b.adminCommand(tail)
	if command == nil {
		b.below.WriteRegister(nvme.RegDoorbells, tail)
		return
	}
	sent := *command
	identifies, structure := sent.Opcode() == nvme.AdminIdentify, sent.Dword(10)
	asksLimits, isRefused := identifies && structure == nvme.CNSLimits, false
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
		*command, isRefused = refused(sent.ID()), true
	}
	b.below.WriteRegister(nvme.RegDoorbells, tail)
	*command = sent
	if isRefused && b.device.Noise != 0 {
		b.varyRefusal(tail)
	}
	if reply := b.above.Mappings.From(device.IOVA(sent.PRP1())); identifies && len(reply) >= nvme.IdentifyBytes {
		if b.device.Noise != 0 {
			b.addNoise(structure, reply)
		}
		b.variant.describe(structure, reply)
		b.spoil(structure, reply)
	}
}
