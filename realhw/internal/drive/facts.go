package drive

import (
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/realhw/internal/pci"
)

// Facts are what the drive said of itself before anything was written.
type Facts struct {
	// PCI is nil for a drive that was given as a Bus.
	PCI *pci.IDs
	// Version is the VS register.
	Version  uint32
	Identify identify.Raw
	// CacheEnabled is nil if the drive has no volatile write cache, or would not say.
	CacheEnabled *bool
}

func (d *Drive) readFacts(disk *direct.Disk) Facts {
	facts := Facts{Version: d.Fence.ReadRegister(nvme.RegVS), Identify: d.identity.Raw}
	if d.target.Bus == nil {
		facts.PCI = new(pci.Local.IDs(d.controller.BDF))
	}
	// A drive with no cache would refuse the question, and add that to its error log.
	if d.Geometry.VolatileCache {
		var command nvme.Command
		command.SetOpcode(nvme.AdminGetFeatures)
		command.SetDword(10, nvme.FeatureWriteCache)
		if answer, err := disk.Admin(command, nil); err == nil && answer.Status() == nvme.StatusSuccess {
			facts.CacheEnabled = new(answer.Result()&1 != 0)
		}
	}
	return facts
}

// Promised is the geometry that a power cut holds the drive to. The adapter's own relies on less, to be safe.
func (d *Drive) Promised() adapter.Geometry {
	g, raw := d.Geometry, d.Facts.Identify
	if enabled := d.Facts.CacheEnabled; enabled != nil {
		g.VolatileCache = *enabled
	}
	controller := nvme.DecodeController((*[nvme.IdentifyBytes]byte)(raw.Controller))
	if namespace := nvme.DecodeNamespace((*[nvme.IdentifyBytes]byte)(raw.Namespace)); namespace.AtomicBlocks == 0 && !namespace.AtomicBoundaries {
		// AWUPF does not say which block size it counts. The smallest asks the least of the drive.
		g.AtomicBlocks = max(1, controller.AtomicBlocks*512/nvme.Blocks(g.BlockBytes))
	}
	return g
}
