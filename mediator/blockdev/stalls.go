package blockdev

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/mediator"
)

// The age of a request says little, since it may be waiting for a slow device, a slow log or a busy machine.
// So the core looks once a tick, and counts only the looks at which the driver itself is what holds things up.

const (
	// minLooks lets a driver wait for two ticks before it sends a command, as the gate does.
	minLooks = 3
	// startPatience is how many times longer the first event may take, which includes starting the driver.
	startPatience = 30
	// chattySteps is more than a driver needs to get from a dispatch to a command.
	chattySteps = 8
	// overtakingRounds times the limit on pending requests may end while one waits. No fair order needs so many.
	overtakingRounds = 4
)

// look is what an instance had done by the last look.
type look struct {
	events, steps, results uint64
	// stuck counts the looks since it last came back for another event, at which the driver's own code was running.
	stuck int
}

// stallCount is the evidence that a piece is being neglected.
type stallCount struct {
	owner         *mediator.Port
	resultsBefore uint64
	looks         int
}

// look retires the instances that hang or stall. It is called once a tick, before the turn.
func (c *core) look() {
	for _, in := range c.running {
		if !in.retired {
			c.lookAt(in)
		}
	}
}

func (c *core) lookAt(in *instance) {
	last, now := in.lastLook, look{events: in.events.Load(), steps: in.steps.Load(), results: c.queue.results}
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
		c.stalled(in, fmt.Sprintf("it did not return from an event within %v", patience), nil)
		return
	}
	hadItsChance := in.isAtRest() || now.steps-last.steps >= chattySteps && now.results == last.results
	if p := c.mostNeglected(in, hadItsChance); p != nil && p.stall.looks >= limit {
		c.stalled(in, fmt.Sprintf("it sent no command for a request that could have gone ahead for %v", patience), p)
	}
}

// mostNeglected counts this look against the instance's pieces that could go ahead, if it is idle or has let
// very many others pass them. It returns the one with the most such looks, or nil if it has none that waits.
func (c *core) mostNeglected(in *instance, hadItsChance bool) (worst *piece) {
	var waiting []*piece
	isIdle := hadItsChance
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
			isIdle = false
		}
		if !standing.InFlight && !standing.Busy {
			waiting = append(waiting, p)
		}
	}
	for _, p := range waiting {
		// The fallback may be left with one slot, and then cannot help being passed.
		overtaken := in != c.fallback && c.queue.results-p.stall.resultsBefore > overtakingRounds*uint64(c.config.MaxPending)
		if isIdle || overtaken {
			p.stall.looks++
		}
		if worst == nil || p.stall.looks > worst.stall.looks || p.stall.looks == worst.stall.looks && p.ID < worst.ID {
			worst = p
		}
	}
	return worst
}

// stalled takes nil for a driver that hangs.
func (c *core) stalled(in *instance, detail string, neglected *piece) {
	subject := in.subject()
	if neglected != nil {
		subject = neglected.ID
	}
	c.raise(in, Incident{Kind: Stall, Detail: detail}, subject)
	c.fail(in, errors.New(detail))
}
