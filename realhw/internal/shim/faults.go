package shim

import (
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// Linger has nothing to do: the drive runs the command some time before the reset ends, and the shim never passes on its completion.
func (s *Shim) Linger(nvme.CommandID, model.Execution) bool { return true }

func (s *Shim) Post(id nvme.CommandID, status nvme.Status) {
	var completion nvme.Completion
	completion.SetID(id)
	completion.SetStatus(status)
	if !s.failed {
		s.release(completion)
	}
}

func (s *Shim) Fail() { s.failed = true }

func (s *Shim) JamReset(jammed bool) { s.jammed, s.resetIgnored = jammed, s.resetIgnored && jammed }

// TakeDMAFault never has one, because VFIO reports IOMMU faults only to the kernel. Stray DMA still shows in the canaries around buffers.
func (s *Shim) TakeDMAFault() (model.DMAFault, bool) { return model.DMAFault{}, false }

type plannedLie struct {
	id  nvme.CommandID
	lie model.Lie
}

// CanInject reports whether the shim can make a correct drive seem to misbehave in this way.
func CanInject(lie model.Lie) bool {
	return misdirects(lie) || lie == model.DropWrite || lie == model.DropZeroes
}

func misdirects(lie model.Lie) bool {
	return lie == model.MisdirectWrite || lie == model.MisdirectZeroes
}

func (s *Shim) Foretell(id nvme.CommandID, lie model.Lie) { s.lie = plannedLie{id, lie} }

// injectLie changes a command, in the queue, into what the lying device would do instead.
func (s *Shim) injectLie(entry *nvme.Command) bool {
	if s.lie.id != entry.ID() || !CanInject(s.lie.lie) {
		return false
	}
	window, lie := fence.Window{First: s.terms.First, Blocks: s.terms.Blocks}, s.lie.lie
	s.lie = plannedLie{}
	for _, elsewhere := range [...]nvme.LBA{entry.LBA() + 1, entry.LBA() - 1} {
		if misdirects(lie) && window.Holds(elsewhere, entry.Blocks()) {
			entry.SetLBA(elsewhere)
			return true
		}
	}
	var flush nvme.Command
	flush.SetID(entry.ID())
	flush.SetNamespace(entry.Namespace())
	*entry = flush
	return true
}
