package drivers

import (
	"errors"
	"io"
	"slices"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/internal/ids"
	"github.com/doorbell/doorbell/sim/scenario"
)

// External drivers are those that are not built in: the caller's, and a scenario's recorded ones.

// instantiate makes an instance that has seen no event, in place of the driver's last one.
func (d *Driver) instantiate() driver.Driver {
	d.release()
	s, id := d.set, scenario.DriverID(d.ID)
	var instance driver.Driver
	switch factory := s.config.External[d.name]; {
	case d == s.reader:
		return reference.New()
	case factory != nil:
		instance = factory()
		d.closer, _ = instance.(io.Closer)
		instance = ids.Shown(instance, s.config.IDs)
	case s.playback != nil && s.playback.Has(d.name):
		instance = s.playback.Driver(id)
	default:
		return builtIn[d.name]() // names are resolved before a run
	}
	if d.external = true; s.config.NoRecording {
		return instance
	}
	if !slices.Contains(s.report.Recorded, d.name) {
		s.report.Recorded = append(s.report.Recorded, d.name)
	}
	return s.log.Record(id, instance)
}

// release gives back the process or the memory of a confined driver.
func (d *Driver) release() {
	if d.closer != nil {
		_ = d.closer.Close() // the run has no more use for it, however it ends
		d.closer = nil
	}
}

func (s *Set) notePanic(cause any) {
	err, isError := cause.(error)
	if !isError {
		return
	}
	s.report.Error = err
	if _, inMove := err.(*adversary.DefinitionPanic); inMove || errors.Is(err, s.config.Unavailable) {
		s.report.NotRun = err
	}
}

// Report is what the trace does not show of a run's drivers.
type Report struct {
	// Error is the last error value that a driver panicked with.
	Error error
	// NotRun is why a driver could not be run, through no fault of its own: the machine failed, or a user's move did.
	NotRun error
	// Diverged is the first message of a recorded driver that did not go as it was recorded.
	Diverged error
	// Recorded names the external drivers whose messages were logged.
	Recorded []string
}

// Report describes the run so far.
func (s *Set) Report() Report {
	if s.playback != nil {
		s.report.Diverged = s.playback.Obstacle()
	}
	return s.report
}

// Recording returns all that the external drivers said, in a run that took these steps.
func (s *Set) Recording(steps []scenario.Step) []scenario.Message { return s.log.Messages(steps) }
