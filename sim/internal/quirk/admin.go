package quirk

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// noSuchOpcode has the model answer with an error, having done nothing.
const noSuchOpcode nvme.Opcode = 0x7c

// ringAdmin relies on a host that sends one admin command at a time, and on a
// model that carries it out at the doorbell.
func (b *Bus) ringAdmin(tail uint32) {
	entries := max(b.adminEntries, 1)
	entry := b.host.MemoryAt(b.adminQueue + device.IOVA((tail+entries-1)%entries*nvme.CommandBytes))
	if len(entry) < nvme.CommandBytes {
		b.model.WriteRegister(nvme.RegDoorbells, tail)
		return
	}
	command := (*nvme.Command)(entry)
	sent := *command
	identifies, structure := sent.Opcode() == nvme.AdminIdentify, sent.Dword(10)
	asksLimits := identifies && structure == nvme.CNSLimits
	switch {
	case b.due(AdminSlow):
		b.slowTail, b.slowReads = tail, 3
		return
	case b.due(AdminHang):
		return
	case b.due(AdminFatal):
		b.model.Fail()
	case b.due(AdminWrongID):
		command.SetID(sent.ID() + 1)
	// The limits are optional, so to refuse them is no failure.
	case asksLimits && b.variant.refusesLimits, !asksLimits && b.due(AdminError):
		command.SetOpcode(noSuchOpcode)
	}
	b.model.WriteRegister(nvme.RegDoorbells, tail)
	*command = sent
	if reply := b.host.MemoryAt(device.IOVA(sent.PRP1())); identifies && len(reply) >= nvme.IdentifyBytes {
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

// A scenario file stores the index, so the order never changes.
var flaws = [...]flaw{
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[128] = 8 }},                  // metadata
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[29] = 1 }},                   // protection
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[130] = 8 }},                  // 256-byte blocks
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[130] = 13 }},                 // 8 KiB blocks
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { d[26], d[134] = 1, d[130] }},   // an unlisted format
	{structure: nvme.CNSNamespace, inReply: func(d []byte) { clear(d[:8]) }},                // not active
	{structure: nvme.CNSController, inReply: func(d []byte) { clear(d[516:520]) }},          // no namespace
	{register: nvme.RegCAP, inRegister: func(v uint32) uint32 { return v &^ 0xffff }},       // queues of one entry
	{register: nvme.RegCAP + 4, inRegister: func(v uint32) uint32 { return v &^ (1 << 5) }}, // no NVM command set
	{register: nvme.RegCAP + 4, inRegister: func(v uint32) uint32 { return v | 1<<16 }},     // 8 KiB pages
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
