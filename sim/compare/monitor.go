package compare

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

func deviceSafety() (*spec.Spec, error) {
	const name = "specs/device-safety.spec"
	source, err := fs.ReadFile(corpus.FS(), name)
	if err != nil {
		return nil, err
	}
	return spec.Compile(name, source)
}

// isSafe is the device-safety monitor. It gives the specification the device's
// limits and the granted pages, and no request: every operation there permits the same.
func (u *unmediated) isSafe(p *driver.Proposal) bool {
	c, g := &p.Command, u.Geometry()
	// What this leaves out must be zero.
	var known nvme.Command
	known.SetOpcode(c.Opcode())
	known.SetID(c.ID())
	known.SetNamespace(c.Namespace())
	known.SetPRP1(c.PRP1())
	known.SetLBA(c.LBA())
	known.SetBlocks(c.Blocks())
	known.SetFUA(c.FUA())

	touched := dma{page: c.PRP1(), granted: slices.Sorted(maps.Values(u.granted)), lengthBytes: int(c.Blocks()) * blockBytes}
	command := spec.Command{DMA: touched}
	f := &command.Fields
	f[spec.FieldOp], f[spec.FieldSlot], f[spec.FieldNSID] = uint64(c.Opcode()), uint64(c.ID()), uint64(c.Namespace())
	f[spec.FieldLBA], f[spec.FieldFUA], f[spec.FieldDMA] = uint64(c.LBA()), oneIf(c.FUA()), oneIf(c.PRP1() != 0)
	f[spec.FieldReserved] = oneIf(known != *c || len(p.Side) > 0)
	if c.Opcode() != nvme.OpFlush {
		f[spec.FieldLen] = uint64(c.Blocks())
	}
	facts := spec.Facts{
		Operation: spec.Flush, FreeSlots: allSlots,
		Namespace: uint64(g.Namespace), Capacity: uint64(g.Capacity), Limit: uint64(g.MaxTransfer),
	}
	return u.safety.Validate(&facts, &command).Ruling == spec.Permitted
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// dma is a spec.DMA that knows of no request, and of no buffer over a page.
type dma struct {
	page        nvme.IOVA
	lengthBytes int
	granted     []nvme.IOVA
}

func (d dma) InAnyGrant() bool {
	return d.page != 0 && d.lengthBytes <= nvme.PageBytes && slices.Contains(d.granted, d.page)
}

func (dma) InGrant() bool        { return false }
func (dma) IsBuffer(uint64) bool { return false }
func (dma) IsSlotList() bool     { return false }
