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
		b.variant.describe(structure, reply)
		b.spoil(structure, reply)
	}
}

// flaw is one reason to refuse a controller, in a register or in an Identify structure.
type flaw struct {
	register   device.Register
	inRegister func(uint32) uint32
	structure  uint32
	inReply    func([]byte)
}

// format returns the entry of the block format that a namespace has.
func format(namespace []byte) []byte {
	flbas := namespace[26]
	return namespace[128+4*int(flbas&0xf|flbas>>1&0x30):][:4]
}

// A scenario file stores the index, so the order never changes.
var flaws = [...]flaw{
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { format(d)[0] = 8 }},                                 // metadata
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[29] = 1 }},                                        // protection
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { format(d)[2] = 8 }},                                 // 256-byte blocks
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { format(d)[2] = 13 }},                                // 8 KiB blocks
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { copy(d[132:136], format(d)); d[25], d[26] = 0, 1 }}, // an unlisted format
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { clear(d[:8]) }},                                     // not active
	{structure: nvme.CNSController, inReply: func(d []byte) { clear(d[516:520]) }},                               // no namespace
	{register: nvme.RegCAP, inRegister: func(v uint32) uint32 { return v &^ 0xffff }},                            // queues of one entry
	{register: nvme.RegCAP + 4, inRegister: func(v uint32) uint32 { return v &^ (1 << 5) }},                      // no NVM command set
	{register: nvme.RegCAP + 4, inRegister: func(v uint32) uint32 { return v | 1<<16 }},                          // 8 KiB pages
}

// Flaws is how many arguments of Unusable differ.
const Flaws = len(flaws)

func (b *Bus) flaw() *flaw { return &flaws[b.arguments[Unusable]%uint64(Flaws)] }

func (b *Bus) spoil(structure uint32, reply []byte) {
	const namespaceID = 104 // NGUID
	switch flaw := b.flaw(); {
	case flaw.inReply != nil && flaw.structure == structure && b.strikes(Unusable):
		flaw.inReply(reply)
	case structure == nvme.CNSNamespace && b.due(OtherDrive):
		reply[namespaceID]++
	}
}
