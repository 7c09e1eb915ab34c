package sim

import (
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Controller is a device that a run can steer. The methods mean what they do on
// [model.Controller] with its Manual setting. It is for Doorbell's own packages, not for users.
type Controller interface {
	device.Bus
	Execute(nvme.CommandID, model.Execution) bool
	Complete(nvme.CommandID) bool
	Linger(nvme.CommandID, model.Execution) bool
	Post(nvme.CommandID, nvme.Status)
	Fail()
	JamReset(jammed bool)
	TakeDMAFault() (model.DMAFault, bool)
}

// Drive is a real controller in the model's place. The run's time stays virtual,
// so a deadline of 30 seconds costs none. Its power cannot be cut. Package realhw makes one of a drive.
type Drive interface {
	Controller
	// Begin readies the drive for a run, and has it state these limits.
	// From then on it has answered an admin command when the doorbell returns.
	Begin(limits scenario.Device) error
	// Terms describes the drive, and the run that was last begun.
	Terms() Terms
	// Sleep lets real time pass while the adapter waits for the controller.
	Sleep(time.Duration)
	// Foretell comes just before the doorbell of a command that is to be lied about,
	// since a real controller does not wait for Execute.
	Foretell(nvme.CommandID, model.Lie)
}

// Terms are what a run must know of a drive beyond its profile.
type Terms struct {
	Namespace nvme.Namespace
	// The window of blocks that runs may use.
	First  nvme.LBA
	Blocks nvme.Blocks
	// Execution goes into every written block. No two runs on one drive may share it.
	Execution uint64
}
