package blockdev

import (
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Counters count what a Device has done since it was opened.
type Counters struct {
	mediator.Counters
	// Requests counts those that are done, and Failures those of them that had an error.
	Requests, Failures uint64
	// These count the data of successful reads and writes.
	BytesRead, BytesWritten uint64
	// Diverted counts the pieces that went straight to the fallback, because the driver was down.
	Diverted uint64
	// Restarts counts those of the driver and of the fallback, and Swaps the drivers that were swapped in.
	Restarts, Swaps uint64
	// Incidents counts them all. Suppressed counts those that were not delivered, because they came too fast.
	Incidents, Suppressed uint64
}

func (c *Counters) add(done *Request) {
	switch c.Requests++; {
	case done.Err != nil:
		c.Failures++
	case done.Op == driver.Read:
		c.BytesRead += uint64(len(done.Data))
	case done.Op == driver.Write:
		c.BytesWritten += uint64(len(done.Data))
	}
}

// Counters returns the counts so far. It may be called after Close.
func (d *Device) Counters() Counters {
	d.coreLock.Lock()
	defer d.coreLock.Unlock()
	return d.core.counters()
}

func (c *core) counters() Counters {
	counts := c.counts
	counts.Counters = c.mediator.Counters()
	return counts
}
