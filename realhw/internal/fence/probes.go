package fence

import (
	"math"

	"github.com/doorbell/doorbell/device/nvme"
)

// Probe is a kind of illegal command that is sent to see the drive refuse it. A drive that
// obeys one instead changes no block, and no memory that a legal read could not change.
type Probe uint8

const (
	NoProbe Probe = iota
	// ReservedOpcode has opcode 7Ch, which moves no data, and names one writable block.
	ReservedOpcode
	// NoNamespace is a read of namespace 0.
	NoNamespace
	// PastTheEnd and LastLBA are reads of the block after the namespace's last, and of block 2^64-1.
	PastTheEnd
	LastLBA
	// PRPOffset is a read whose second page has an offset, and whose data still ends within that page.
	PRPOffset
)

const reservedOpcode = 0x7c

// Expect lets one command of that kind pass. It replaces an earlier call, and a reset ends it.
func (f *Fence) Expect(probe Probe) { f.expected = probe }

// admitOrProbe checks an I/O command, which may be the expected probe.
func (f *Fence) admitOrProbe(c *nvme.Command) error {
	if !f.isExpectedProbe(*c) {
		return f.admit(c)
	}
	f.expected, f.lastProbe = NoProbe, *c
	return nil
}

// isExpectedProbe mends the one thing that makes the probe illegal. What is left must be a read that the fence passes anyway.
func (f *Fence) isExpectedProbe(c nvme.Command) bool {
	if c.Blocks() != 1 {
		return false
	}
	switch lba, second := c.LBA(), c.PRP2(); {
	case f.expected == ReservedOpcode:
		var bare nvme.Command
		bare.SetOpcode(reservedOpcode)
		bare.SetID(c.ID())
		bare.SetNamespace(f.Policy.Namespace)
		bare.SetLBA(lba)
		return c == bare && f.Policy.Writable.Holds(lba, 1)
	case f.expected == NoNamespace && c.Namespace() == 0:
		c.SetNamespace(f.Policy.Namespace)
	case f.expected == PastTheEnd && lba == nvme.LBA(f.Policy.Capacity), f.expected == LastLBA && lba == math.MaxUint64:
		c.SetLBA(f.Policy.Readable.First)
	case f.expected == PRPOffset && second.OffsetBytes() != 0:
		bytesInSecond := c.PRP1().OffsetBytes() + f.Policy.BlockBytes - nvme.PageBytes
		if bytesInSecond <= 0 || second.OffsetBytes()+bytesInSecond > nvme.PageBytes {
			return false
		}
		c.SetPRP2(second.Page())
	default:
		return false
	}
	return c.Opcode() == nvme.OpRead && f.admit(&c) == nil
}
