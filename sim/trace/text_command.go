package trace

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

var opcodeNames = map[byte]string{0x00: "flush", 0x01: "write", 0x02: "read", 0x08: "write-zeroes", 0x09: "discard"}

// commandText names the usual fields, and shows any other bit that is set by its dword.
func commandText(command *Command, idName string, side []byte) string {
	var dword [16]uint32
	for i := range dword {
		dword[i] = binary.LittleEndian.Uint32(command[4*i:])
	}
	take := func(i int, mask uint32) uint64 {
		taken := dword[i] & mask
		dword[i] &^= mask
		return uint64(taken)
	}
	takeQword := func(i int) uint64 { return take(i, ^uint32(0)) | take(i+1, ^uint32(0))<<32 }

	opcode := byte(take(0, 0xff))
	text, known := opcodeNames[opcode]
	if !known {
		text = fmt.Sprintf("opcode-%#02x", opcode)
	}
	text += fmt.Sprintf(" %s=%d nsid=%d", idName, take(0, 0xffff0000)>>16, take(1, ^uint32(0)))
	switch opcodeNames[opcode] {
	case "flush":
	case "discard":
		text += fmt.Sprintf(" ranges=%d", take(10, 0xff)+1) + when(take(11, 1<<2) != 0, "deallocate")
		if len(side) >= 16 {
			text += fmt.Sprintf(" first=%d+%d", binary.LittleEndian.Uint64(side[8:]), binary.LittleEndian.Uint32(side[4:]))
		}
	default:
		text += fmt.Sprintf(" lba=%d blocks=%d", takeQword(10), take(12, 0xffff)+1) + when(take(12, 1<<30) != 0, "fua")
	}
	prp1, prp2 := takeQword(6), takeQword(8)
	text += when(prp1 != 0, "prp1=%#x", prp1) + when(prp2 != 0, "prp2=%#x", prp2)
	for i, rest := range dword {
		text += when(rest != 0, "dword%d=%#x", i, rest)
	}
	return text + when(len(side) > 0, "side=%dB/%08x", len(side), crc32.ChecksumIEEE(side))
}
