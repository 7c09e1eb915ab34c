package blockdev

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The age of a request says little, since it may be waiting for a slow device, a slow log or a busy machine.
// So the core looks once a tick, and counts only the looks at which the driver itself is what holds things up.

const (
	// minLooks lets a driver wait for two ticks before it sends a command, as the gate does.
	minLooks = 3
	// startPatience is how many times longer the first event may take, which includes starting the driver.
	startPatience = 30
	// overtakingRounds times the limit on pieces may end while one waits. No fair order needs so many.
	overtakingRounds = 4
)

// activity is what an instance had done by the last look.
type activity struct {
	events, results uint64
	// stuck counts the looks since it last came back for another event, at which the driver's own code was running.
	stuck int
}

// stallCount is the evidence that a piece is being neglected.
type stallCount struct {
	owner         *mediator.Port
	resultsBefore uint64
	looks         int
}

// lookForStalls is called once a tick.
func (c *core) lookForStalls() {
	for _, in := range c.running {
		if !in.retired {
			c.lookAt(in)
		}
	}
}

func (c *core) lookAt(in *instance) {
	last, now := in.lastLook, activity{events: in.events.Load(), results: c.queue.results}
	if now.events == last.events {
		if now.stuck = last.stuck; in.inDriver.Load() {
			now.stuck++
		}
	}
	in.lastLook = now

	patience := c.config.Patience
	if !in.greeted {
		patience *= startPatience
	}
	limit := max(minLooks, int(patience/c.config.TickInterval))
	if now.stuck >= limit {
		c.stalled(in, fmt.Sprintf("it did not return from an event within %v", patience), in.subject())
		return
	}

	waiting, canSend := c.waitingFor(in)
	// It has had its chance if it rests, or if it has handled events and nothing has come of them.
	isIdle := canSend && (in.isAtRest() || now.events != last.events && now.results == last.results)
	for _, p := range waiting {
		// The fallback may be left with one slot, and then cannot help being passed.
		overtaken := in != c.fallback && c.queue.results-p.stall.resultsBefore > overtakingRounds*uint64(c.queue.maxPieces)
		if !isIdle && !overtaken {
			continue
		}
		switch p.stall.looks++; {
		case p.stall.looks < limit:
		case isIdle:
			c.stalled(in, fmt.Sprintf("it sent no command for a request that could have gone ahead for %v", patience), p.ID)
			return
		default:
			// The driver is at work, so it keeps its other requests.
			c.raise(in, Incident{Kind: Stall, Detail: fmt.Sprintf("it let other requests pass one for %v", patience)}, p.ID)
			in.history.Blame(p.ID)
			in.port.Forfeit(p.ID)
		}
	}
}

// waitingFor returns the instance's pieces that have no command and whose blocks are free, oldest first.
// It also reports whether the instance has a slot to use, and no command in the device to wait for.
func (c *core) waitingFor(in *instance) (waiting []*piece, canSend bool) {
	canSend = true
	for _, p := range c.queue.live {
		standing, pending := c.mediator.Standing(p.ID)
		if !pending || standing.Owner != in.port {
			continue
		}
		if p.stall.owner != in.port && p.stall.owner != nil || standing.InFlight {
			p.stall = stallCount{resultsBefore: c.queue.results}
		}
		p.stall.owner = in.port
		if standing.InFlight || standing.FreeSlots == 0 {
			canSend = false
		}
		if !standing.InFlight && !standing.Busy {
			waiting = append(waiting, p)
		}
	}
	slices.SortFunc(waiting, func(a, b *piece) int { return cmp.Compare(a.ID, b.ID) })
	return waiting, canSend
}

func (c *core) stalled(in *instance, detail string, subject driver.RequestID) {
	c.raise(in, Incident{Kind: Stall, Detail: detail}, subject)
	c.fail(in, errors.New(detail))
}
