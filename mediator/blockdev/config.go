package blockdev

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/spec"
)

// Config is all that a Device depends on. Only Bus is required.
type Config struct {
	// Config is the mediator's. Give it a log from commitlog.OpenFolder, which takes batches. Four limits have
	// other defaults here: Depth is 64, CommandTimeout 30 s, Deadline 2 min, and TickInterval a tenth of Patience.
	mediator.Config
	// Driver gets the requests, and Fallback those that it lets down.
	Driver, Fallback Driver
	// Patience is how long a driver may neglect a request, or take over one event. The default is one second.
	Patience time.Duration
	// OnIncident is called for one incident at a time, on a goroutine that holds no lock and
	// that no request waits for. It may call any method of the Device but Close.
	OnIncident func(Incident)
}

// Driver is a driver's code. The zero Driver is the reference driver, linked in.
type Driver struct {
	// Name and SHA256 identify it in incidents.
	Name, SHA256 string
	// New is called for each start and restart. What it returns is closed afterwards, if it is an [io.Closer].
	New driver.Factory
	// Close, if set, is called once, when the driver has been swapped out or the Device closed, and has returned from its last event.
	Close func() error
}

// LoadDriver confines a WebAssembly module, a static executable or the folder of a Go package.
// For an executable, main must begin with process.Trampoline.
func LoadDriver(ctx context.Context, path string) (Driver, error) {
	confined, err := artifact.Open(ctx, path, artifact.Options{})
	if err != nil {
		return Driver{}, err
	}
	return Driver{Name: path, SHA256: confined.SHA256, New: confined.New, Close: confined.Close}, nil
}

func (d Driver) close() error {
	if d.Close == nil {
		return nil
	}
	return d.Close()
}

func (d Driver) withDefaults() Driver {
	if d.New == nil {
		d.Name, d.New = cmp.Or(d.Name, "reference"), reference.New
	}
	return d
}

func (c Config) withDefaults() (Config, error) {
	if c.Patience < 0 {
		return c, fmt.Errorf("blockdev: the patience of %v is negative", c.Patience)
	}
	if c.Clock == nil {
		c.Clock = device.SystemClock()
	}
	if c.Spec == nil {
		c.Spec = spec.NVMe()
	}
	c.Patience = cmp.Or(c.Patience, time.Second)
	c.Depth = cmp.Or(c.Depth, driver.MaxSlots)
	// Linux waits as long for a command. A request may have to wait out several such.
	c.CommandTimeout = cmp.Or(c.CommandTimeout, 30*time.Second)
	c.Deadline = cmp.Or(c.Deadline, 2*time.Minute)
	c.TickInterval = cmp.Or(c.TickInterval, max(c.Patience/10, time.Millisecond))
	c.Limits = c.Limits.Filled()
	return c, nil
}
