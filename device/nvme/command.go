// Package nvme holds the wire formats of NVM Express, and no behaviour.
package nvme

import "encoding/binary"

// LBA is the number of a logical block.
type LBA uint64

// Blocks is a count of logical blocks. It is never 0's-based.
type Blocks uint64

// IOVA is an address in a command or a PRP list.
type IOVA uint64

// CommandID pairs a completion with its command.
type CommandID uint16

// Namespace is a namespace identifier (NSID).
type Namespace uint32

// Opcode names a command.
type Opcode uint8

// Opcodes of the NVM command set.
const (
	OpFlush              Opcode = 0x00
	OpWrite              Opcode = 0x01
	OpRead               Opcode = 0x02
	OpWriteUncorrectable Opcode = 0x04
	OpCompare            Opcode = 0x05
	OpWriteZeroes        Opcode = 0x08
	OpDatasetManagement  Opcode = 0x09
	OpVerify             Opcode = 0x0c
	OpCopy               Opcode = 0x19
)

const (
	// CommandBytes is the size of a submission queue entry.
	CommandBytes = 64
	// PageBytes is the memory page size that the controller is configured with.
	PageBytes = 4096
	// PRPBytes is the size of a PRP list entry.
	PRPBytes = 8
	// PRPsPerPage is how many entries fit one list page, a chain pointer included.
	PRPsPerPage = PageBytes / PRPBytes
	// MaxCommandBlocks is the most that the 16-bit block count can say.
	MaxCommandBlocks Blocks = 1 << 16
)

const (
	// FUABit, in dword 12, puts a write on the media before it completes.
	FUABit uint32 = 1 << 30
	// DeallocateBit, in dword 11 of Dataset Management, makes it a discard.
	DeallocateBit uint32 = 1 << 2
)

// Command is a submission queue entry.
type Command [CommandBytes]byte

// Dword returns dword i, from 0 to 15.
func (c *Command) Dword(i int) uint32 { return binary.LittleEndian.Uint32(c[4*i:]) }

// SetDword sets dword i, from 0 to 15.
func (c *Command) SetDword(i int, v uint32) { binary.LittleEndian.PutUint32(c[4*i:], v) }

// Qword returns dwords i and i+1 as one number.
func (c *Command) Qword(i int) uint64 { return binary.LittleEndian.Uint64(c[4*i:]) }

// SetQword sets dwords i and i+1.
func (c *Command) SetQword(i int, v uint64) { binary.LittleEndian.PutUint64(c[4*i:], v) }

func (c *Command) Opcode() Opcode      { return Opcode(c[0]) }
func (c *Command) SetOpcode(op Opcode) { c[0] = byte(op) }

func (c *Command) ID() CommandID      { return CommandID(binary.LittleEndian.Uint16(c[2:])) }
func (c *Command) SetID(id CommandID) { binary.LittleEndian.PutUint16(c[2:], uint16(id)) }

func (c *Command) Namespace() Namespace      { return Namespace(c.Dword(1)) }
func (c *Command) SetNamespace(ns Namespace) { c.SetDword(1, uint32(ns)) }

func (c *Command) PRP1() IOVA     { return IOVA(c.Qword(6)) }
func (c *Command) SetPRP1(a IOVA) { c.SetQword(6, uint64(a)) }

func (c *Command) PRP2() IOVA     { return IOVA(c.Qword(8)) }
func (c *Command) SetPRP2(a IOVA) { c.SetQword(8, uint64(a)) }

func (c *Command) LBA() LBA       { return LBA(c.Qword(10)) }
func (c *Command) SetLBA(lba LBA) { c.SetQword(10, uint64(lba)) }

// Blocks returns the true count; the wire's is one less.
func (c *Command) Blocks() Blocks { return Blocks(binary.LittleEndian.Uint16(c[48:])) + 1 }

// SetBlocks takes the true count, from 1 to [MaxCommandBlocks].
func (c *Command) SetBlocks(n Blocks) { binary.LittleEndian.PutUint16(c[48:], uint16(n-1)) }

func (c *Command) FUA() bool      { return c.Dword(12)&FUABit != 0 }
func (c *Command) SetFUA(on bool) { c.setBit(12, FUABit, on) }

// Ranges returns the true count of a Dataset Management command's ranges.
func (c *Command) Ranges() int { return int(c[40]) + 1 }

// SetRanges takes the true count, from 1 to [MaxRanges].
func (c *Command) SetRanges(n int) { c[40] = byte(n - 1) }

func (c *Command) Deallocate() bool      { return c.Dword(11)&DeallocateBit != 0 }
func (c *Command) SetDeallocate(on bool) { c.setBit(11, DeallocateBit, on) }

func (c *Command) setBit(dword int, bit uint32, on bool) {
	v := c.Dword(dword) &^ bit
	if on {
		v |= bit
	}
	c.SetDword(dword, v)
}
