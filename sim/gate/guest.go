package gate

import (
	"io"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/trace"
)

// driverName is the gated driver's in scenarios and traces.
const driverName = "gated"

// guest is an instance of the gated driver, with a note of what it was doing.
type guest struct {
	bench  *bench
	driver driver.Driver
	// lastEvent names the latest event that it was given, and lastRequest that event's request.
	lastEvent   string
	lastRequest trace.RequestID
}

func (g *guest) Handle(event driver.Event, out driver.Sender) {
	if g.bench.ctx.Err() != nil {
		panic("the gate has stopped") // which ends the run soon, and nobody reads its outcome
	}
	var id driver.RequestID
	switch e := event.(type) {
	case *driver.Hello:
		g.lastEvent = "a Hello"
	case *driver.Dispatch:
		g.lastEvent, id = "a Dispatch", e.Request
	case *driver.Observation:
		g.lastEvent, id = "an Observation", e.Request
	case *driver.Verdict:
		g.lastEvent, id = "a Verdict", e.Request
	case *driver.Progress:
		g.lastEvent, id = "a Progress", e.Request
	case *driver.Tick:
		g.lastEvent = "a Tick"
	}
	g.lastRequest = trace.RequestID(id)
	g.bench.spent++
	g.driver.Handle(event, out)
}

func (g *guest) Close() error {
	if closer, ok := g.driver.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (g *guest) stderr() string {
	if printer, ok := g.driver.(interface{ Stderr() string }); ok {
		return printer.Stderr()
	}
	return ""
}
