package compare

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// unmediated gives the driver the doorbell. It speaks the driver's contract, but
// rings whatever is proposed, and takes the driver's word for which request that serves.
type unmediated struct {
	*adapter.Adapter
	bus    device.Bus
	driver driver.Driver
	// hasIOMMU maps a buffer in one direction only, and only until the client has its result.
	hasIOMMU bool
	// safety, if set, is the monitor's specification.
	safety *spec.Spec

	// granted holds the page of each request of this round, or zero for one that has none.
	granted map[driver.RequestID]nvme.IOVA
	pending []driver.RequestID
	events  []driver.Event
	ok      []driver.RequestID
	err     error
}

// allSlots are always free, since the model completes a command at its doorbell.
const allSlots = 1<<roundRequests - 1

func openUnmediated(bus device.Bus, d driver.Driver, defence Defence, safety *spec.Spec) (*unmediated, error) {
	controller, err := adapter.Open(bus, new(virtualClock), adapter.Config{})
	if err != nil {
		return nil, err
	}
	u := &unmediated{Adapter: controller, bus: bus, driver: d, hasIOMMU: defence != SampledTests, granted: map[driver.RequestID]nvme.IOVA{}}
	if defence == Monitor {
		u.safety = safety
	}
	g := controller.Geometry()
	// No request is a discard or over a page long, so no slot needs a list.
	u.tell(&driver.Hello{
		Namespace: g.Namespace, BlockBytes: g.BlockBytes, Capacity: g.Capacity, MaxTransfer: g.MaxTransfer, MaxZeroes: g.MaxZeroes,
		TrustFUA: true, ListPages: make([][]nvme.IOVA, roundRequests),
	})
	return u, nil
}

func (u *unmediated) tell(event driver.Event) { u.events = append(u.events, event) }

func (u *unmediated) do(requests []mediator.Request) ([]driver.RequestID, error) {
	u.ok = nil
	for _, r := range requests {
		if err := u.grant(r); err != nil {
			return nil, err
		}
		u.tell(&driver.Dispatch{Request: r.ID, Op: r.Op, LBA: r.LBA, Blocks: r.Blocks, Durable: r.Durable})
	}
	for u.deliver(); len(u.pending) > 0; u.deliver() {
		// The driver has nothing more to say, so a request that is left has timed out.
		u.end(u.pending[0], false)
	}
	for _, r := range requests {
		if u.hasIOMMU && r.Op.MovesData() {
			u.err = errors.Join(u.err, u.bus.Unmap(device.IOVA(u.granted[r.ID])))
		}
	}
	clear(u.granted)
	return u.ok, u.err
}

func (u *unmediated) deliver() {
	for ; len(u.events) > 0; u.events = u.events[1:] {
		u.driver.Handle(u.events[0], u)
	}
}

func (u *unmediated) grant(r mediator.Request) (err error) {
	var page device.IOVA
	switch {
	case !r.Op.MovesData():
	case !u.hasIOMMU:
		page, err = u.bus.Map(r.Buffer.Segments[0], device.Read|device.Write)
	case r.Op == driver.Read:
		page, err = u.bus.Map(r.Buffer.Segments[0], device.Write)
	default:
		page, err = u.bus.Map(r.Buffer.Segments[0], device.Read)
	}
	u.granted[r.ID], u.pending = nvme.IOVA(page), append(u.pending, r.ID)
	return err
}

func (u *unmediated) end(id driver.RequestID, ok bool) {
	if u.pending = slices.DeleteFunc(u.pending, func(other driver.RequestID) bool { return other == id }); ok {
		u.ok = append(u.ok, id)
	}
	u.tell(&driver.Progress{Request: id, Ended: true})
}

// anyToken is not zero, which a driver would take for a refused Observe.
var anyToken = driver.Token{1}

func (u *unmediated) Observe(id driver.RequestID) {
	u.tell(&driver.Observation{Request: id, Token: anyToken, FreeSlots: allSlots, AllFUA: true, Pages: []nvme.IOVA{u.granted[id]}})
}

func (u *unmediated) Propose(p *driver.Proposal) {
	if u.safety != nil && !u.isSafe(p) {
		u.tell(&driver.Verdict{Request: p.Request, Token: p.Token, Reason: driver.NotPermitted})
		return
	}
	u.Submit(&p.Command)
	completion, answered := u.Poll()
	if !answered {
		u.err = errors.Join(u.err, errors.New("the model left a command unanswered"))
	}
	u.tell(&driver.Verdict{Request: p.Request, Token: p.Token})
	if slices.Contains(u.pending, p.Request) {
		u.end(p.Request, answered && completion.Status() == nvme.StatusSuccess)
	}
}
