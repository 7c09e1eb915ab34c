package sim

import (
	"errors"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Controller is a device that a run can steer. The methods mean what they do on
// [model.Controller] with its Manual setting.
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
// so a deadline of 30 seconds costs none. Its power cannot be cut.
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

var errNoPowerSwitch = errors.New("the power of a real drive cannot be cut from within a run")

// connect readies the model or the drive, and returns the bus for the tap to sit on.
func (w *world) connect() (device.Bus, error) {
	drive := w.options.Drive
	if drive == nil {
		w.terms = Terms{Namespace: nvme.Namespace(max(w.geometry.Namespace, 1)), Blocks: nvme.Blocks(w.geometry.Blocks)}
		err := w.renewModel()
		w.controller, w.initial = w.model, trace.Zeros
		w.quirks.Attach(w.model, w.geometry.Variant, (*quirkHost)(w))
		return &w.quirks, err
	}
	err := drive.Begin(w.geometry)
	w.controller, w.terms, w.initial = drive, drive.Terms(), trace.Unknown
	w.quirks.Attach(drive, w.geometry.Variant, (*quirkHost)(w))
	return &w.quirks, err
}

// foretell passes on a lie that is armed for a command about to be rung.
func (w *world) foretell(r *request, raw *nvme.Command) {
	for _, armed := range r.faults {
		if lie := faults[armed.fault].lie; w.options.Drive != nil && lie != 0 && lie.Applies(raw) {
			w.options.Drive.Foretell(raw.ID(), lie)
		}
	}
}
