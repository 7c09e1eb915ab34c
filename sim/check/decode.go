package check

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/sim/trace"
)

// The opcodes of the NVM command set that a request can need.
const (
	opFlush       = 0x00
	opWrite       = 0x01
	opRead        = 0x02
	opWriteZeroes = 0x08
	opDiscard     = 0x09
)

const (
	discardRangeBytes = 16
	prpEntryBytes     = 8
)

// command is the fields of a submission queue entry that have a meaning here.
type command struct {
	opcode     uint8
	fua        bool
	deallocate bool
	id         trace.CommandID
	namespace  uint32
	prp1, prp2 trace.IOVA
	// lba and blocks, a true count, are zero for a flush and for a discard.
	lba    trace.LBA
	blocks trace.Blocks
	// ranges is the true count of a discard's ranges, which are in its side bytes.
	ranges int
}

// decode reads an opcode that it does not know as if it had a write's layout,
// which Compare, Verify and Write Uncorrectable do.
func decode(raw *trace.Command) (c command) {
	c.read(raw)
	return c
}

// read is decode without a copy of the result.
func (c *command) read(raw *trace.Command) {
	*c = command{}
	c.opcode = raw[0]
	c.id = trace.CommandID(binary.LittleEndian.Uint16(raw[2:]))
	c.namespace = binary.LittleEndian.Uint32(raw[4:])
	c.prp1 = trace.IOVA(binary.LittleEndian.Uint64(raw[24:]))
	c.prp2 = trace.IOVA(binary.LittleEndian.Uint64(raw[32:]))
	switch c.opcode {
	case opFlush:
	case opDiscard:
		c.ranges = int(raw[40]) + 1
		c.deallocate = raw[44]&0x04 != 0
	default:
		c.lba = trace.LBA(binary.LittleEndian.Uint64(raw[40:]))
		c.blocks = trace.Blocks(binary.LittleEndian.Uint16(raw[48:])) + 1
		c.fua = raw[51]&0x40 != 0
	}
}

// discardRange reads range i of a discard. A range that side does not hold is empty.
func discardRange(side []byte, i int) (trace.LBA, trace.Blocks) {
	if i < 0 || i >= len(side)/discardRangeBytes {
		return 0, 0
	}
	entry := side[i*discardRangeBytes:]
	return trace.LBA(binary.LittleEndian.Uint64(entry[8:])), trace.Blocks(binary.LittleEndian.Uint32(entry[4:]))
}
