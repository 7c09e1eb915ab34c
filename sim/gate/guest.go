package gate

import (
	"io"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/trace"
)

// driverName is the gated driver's in scenarios and traces.
const driverName = "gated"

// eventsPerInstance is about what starting a confined driver costs.
const eventsPerInstance = 300

// guest is an instance of the gated driver, with a note of what it was doing.
//
// Many get nothing but a Hello, as after a run's last restart, and each would cost a
// process. So the Hello is kept back, and the driver is started at the event after it.
type guest struct {
	bench  *bench
	hello  driver.Hello
	driver driver.Driver
	// lastEvent names the latest event that it was given, and lastRequest that event's request.
	lastEvent   string
	lastRequest trace.RequestID
}

func (g *guest) Handle(event driver.Event, out driver.Sender) {
	if g.bench.ctx.Err() != nil {
		panic("the gate has stopped") // which ends the run soon, and nobody reads its outcome
	}
	if hello, isHello := event.(*driver.Hello); isHello {
		g.hello, g.hello.ListPages = *hello, nil
		for _, pages := range hello.ListPages {
			g.hello.ListPages = append(g.hello.ListPages, slices.Clone(pages))
		}
		return
	}
	if g.driver == nil {
		g.bench.spent += eventsPerInstance
		g.driver = g.bench.factory()
		g.pass(&g.hello, out)
	}
	g.pass(event, out)
}

func (g *guest) pass(event driver.Event, out driver.Sender) {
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
