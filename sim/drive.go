package sim

import "github.com/doorbell/doorbell/sim/internal/engine"

// These are for Doorbell's own packages, not for users. Package realhw makes a Drive of a real drive.
type (
	// Controller is a device that a run can steer, with the methods of the model's Controller in its Manual setting.
	Controller = engine.Controller
	// Drive is a real controller in the model's place.
	Drive = engine.Drive
	// Terms are what a run must know of a drive beyond its profile.
	Terms = engine.Terms
)
