package mediator

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// proposal is the mediator's private copy of a driver's proposal, and what it makes of it.
type proposal struct {
	m *Mediator

	label     driver.RequestID
	token     driver.Token
	command   nvme.Command
	side      []byte
	sideBytes int // as offered; side holds no more than a log record can

	slot    *slot // nil when the command names none
	request *request
	facts   spec.Facts
	decoded spec.Command
	extent  extent
	permit  spec.Permit
	// The first wrong address or length that a dma clause met.
	dmaWant, dmaGot uint64
}

func (p *proposal) copyFrom(offered *driver.Proposal, m *Mediator) {
	if offered == nil {
		offered = new(driver.Proposal)
	}
	side := offered.Side
	*p = proposal{
		m:         m,
		label:     offered.Request,
		token:     offered.Token,
		command:   offered.Command,
		side:      append(p.side[:0], side[:min(len(side), commitlog.MaxSideBytes)]...),
		sideBytes: len(side),
	}
	p.slot = m.slots.at(driver.Slot(p.command.ID()))
}

func (p *proposal) isFlush() bool       { return p.command.Opcode() == nvme.OpFlush }
func (p *proposal) blocks() nvme.Blocks { return nvme.Blocks(p.decoded.Fields[spec.FieldLen]) }

// decode sorts every bit of the proposal into one of the specification's fields.
// It judges none of them.
func (p *proposal) decode() driver.Verdict {
	if room := p.m.slots.listBytes(); p.sideBytes > room {
		return malformed("side bytes fit the slot's list pages", spec.FieldDMA, room, p.sideBytes)
	}
	c, f := &p.command, &p.decoded.Fields
	p.decoded.DMA = p

	f[spec.FieldOp] = uint64(c.Opcode())
	f[spec.FieldFuse] = uint64(c.Dword(0) >> 8 & 0b11)
	f[spec.FieldReserved] = uint64(c.Dword(0) >> 10 & 0b1111)
	f[spec.FieldPSDT] = uint64(c.Dword(0) >> 14 & 0b11)
	f[spec.FieldSlot] = uint64(c.ID())
	f[spec.FieldNSID] = uint64(c.Namespace())
	f[spec.FieldTags] = c.Qword(2)
	f[spec.FieldMetadata] = c.Qword(4)
	f[spec.FieldDMA] = oneIf(c.PRP1() != 0 || c.PRP2() != 0 || len(p.side) > 0)
	f[spec.FieldFUA] = oneIf(c.FUA())
	f[spec.FieldControl] = uint64(c.Dword(12) &^ nvme.FUABit)
	f[spec.FieldHints] = uint64(c.Dword(13))
	f[spec.FieldProtection] = c.Qword(14)

	switch c.Opcode() {
	case nvme.OpFlush:
		f[spec.FieldLBA] = uint64(c.LBA())
	case nvme.OpDatasetManagement:
		if len(p.side) != c.Ranges()*nvme.RangeBytes {
			return malformed("a discard counts the ranges in its side bytes", spec.FieldRanges, len(p.side)/nvme.RangeBytes, c.Ranges())
		}
		p.decodeRanges()
	default:
		f[spec.FieldLBA] = uint64(c.LBA())
		f[spec.FieldLen] = uint64(c.Blocks())
		f[spec.FieldControl] &^= uint64(nvme.MaxCommandBlocks - 1)
		p.extent = newExtent(c.LBA(), c.Blocks(), c.Opcode() == nvme.OpRead)
	}
	f[spec.FieldOverlap] = oneIf(p.m.slots.conflicts(p.extent, nil))
	return driver.Verdict{}
}

// decodeRanges reads a discard as one span. If it has gaps, it holds all that lies between.
func (p *proposal) decodeRanges() {
	c, f := &p.command, &p.decoded.Fields
	f[spec.FieldRanges] = uint64(c.Ranges())
	f[spec.FieldDeallocate] = oneIf(c.Deallocate())
	f[spec.FieldAttributes] = c.Qword(10) &^ (nvme.MaxRanges - 1) &^ (uint64(nvme.DeallocateBit) << 32)

	next := nvme.RangeAt(p.side, 0).LBA
	f[spec.FieldLBA] = uint64(next)
	p.extent = newExtent(next, 0, false)
	for i := range c.Ranges() {
		entry := nvme.RangeAt(p.side, i)
		span := newExtent(entry.LBA, entry.Blocks, false)
		f[spec.FieldLen] += uint64(entry.Blocks)
		f[spec.FieldAttributes] |= uint64(entry.Attributes)
		f[spec.FieldGaps] += oneIf(entry.LBA != next || entry.Blocks == 0)
		p.extent.start, p.extent.end = min(p.extent.start, span.start), max(p.extent.end, span.end)
		next = span.end
	}
}

func malformed(rule string, field spec.Field, want, got int) driver.Verdict {
	return driver.Verdict{Reason: driver.Malformed, Clause: rule, Field: field.String(), Want: uint64(want), Got: uint64(got)}
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
