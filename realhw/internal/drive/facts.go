package drive

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/realhw/internal/pci"
)

// Facts are what the drive said of itself before anything was written. Only the report uses them.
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
