package faultybus

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// flaw is one reason to refuse a controller, in a register or in an Identify structure.
// The device's noise picks among its forms, and without noise it has the first.
type flaw struct {
	register   device.Register
	inRegister func(value uint32, form uint64) uint32
	structure  uint32
	inReply    func(reply []byte, form uint64)
}

func among[T any](form uint64, forms ...T) T { return forms[form%uint64(len(forms))] }

// format returns the entry of the block format that a namespace has.
func format(namespace []byte) []byte {
	index := namespace[26] & 0xf
	if namespace[25] >= 16 {
		index |= namespace[26] >> 1 & 0x30
	}
	return namespace[128+4*int(index):][:4]
}

func inNamespace(spoil func(d []byte, form uint64)) flaw {
	return flaw{structure: nvme.CNSNamespace, inReply: spoil}
}

// A scenario file stores the index, so the order never changes.
var flaws = [...]flaw{
	inNamespace(func(d []byte, form uint64) { format(d)[form%2] = among[byte](form/2, 8, 1, 64) }), // metadata
	inNamespace(func(d []byte, form uint64) { d[29] |= among[byte](form, 1, 2, 3) }),               // protection
	inNamespace(func(d []byte, form uint64) { format(d)[2] = among[byte](form, 8, 0) }),            // small blocks
	inNamespace(func(d []byte, form uint64) { format(d)[2] = among[byte](form, 13, 16, 25, 44) }),  // large blocks
	inNamespace(func(d []byte, _ uint64) { copy(d[132:136], format(d)); d[25], d[26] = 0, 1 }),     // an unlisted format
	inNamespace(func(d []byte, _ uint64) { clear(d[:8]) }),                                         // not active

	{structure: nvme.CNSController, inReply: func(d []byte, _ uint64) { clear(d[516:520]) }},                          // no namespace
	{register: nvme.RegCAP, inRegister: func(v uint32, _ uint64) uint32 { return v &^ 0xffff }},                       // queues of one entry
	{register: nvme.RegCAP + 4, inRegister: func(v uint32, _ uint64) uint32 { return v &^ (1 << 5) }},                 // no NVM command set
	{register: nvme.RegCAP + 4, inRegister: func(v uint32, form uint64) uint32 { return v | 1<<(16+uint32(form%4)) }}, // large pages
}

// Flaws is how many arguments of Unusable differ.
const Flaws = len(flaws)

func (b *Bus) flaw() *flaw { return &flaws[b.arguments[Unusable]%uint64(Flaws)] }

// differences are the ways in which another drive can give itself away. The device's noise picks one.
var differences = [...]flaw{
	inNamespace(func(d []byte, form uint64) { d[104+form%16]++ }), // NGUID
	inNamespace(func(d []byte, form uint64) { d[120+form%8]++ }),  // EUI64
	inNamespace(func(d []byte, form uint64) { d[form%6] ^= 2 }),   // its size
	inNamespace(func(d []byte, _ uint64) { format(d)[2] = 9 + (format(d)[2]-8)%4 }),
	{structure: nvme.CNSController, inReply: func(d []byte, form uint64) { d[4+form%20]++ }}, // the serial number
	{structure: nvme.CNSController, inReply: func(d []byte, _ uint64) { d[525] ^= 1 }},       // the cache
}

func (b *Bus) spoil(structure uint32, reply []byte) {
	noise := b.device.Noise
	switch flaw, difference := b.flaw(), among(noise, differences[:]...); {
	case flaw.inReply != nil && flaw.structure == structure && b.strikes(Unusable):
		flaw.inReply(reply, noise)
	case difference.structure == structure && b.due(OtherDrive):
		difference.inReply(reply, noise/uint64(len(differences)))
	}
}
