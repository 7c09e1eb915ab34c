package blockdev

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/mediator"
)

const (
	// A failed driver is restarted after firstBackoff, and after twice as long each time that it fails again.
	// One that has lasted for maxBackoff is forgiven. The fallback waits less, since requests wait with it.
	firstBackoff       = 100 * time.Millisecond
	maxBackoff         = time.Minute
	maxFallbackBackoff = time.Second
	// maxHung is how many instances of a driver may be stuck in an event before it is restarted no more.
	// Only a driver that is linked in can stay so, and nothing can end its goroutine. The reference
	// driver takes the place of such a fallback.
	maxHung = 4
	// maxRefusals is as many as a driver gets in a step if it is wrong about every piece. More are a flood.
	maxRefusals = maxPieces
)

var errSwappedOut = errors.New("another driver was swapped in")

// program is a Driver in service.
type program struct {
	Driver
	// instances counts those that were launched and have not exited.
	instances int
	backoff   time.Duration
	// dismissed says that it will get no further instance.
	dismissed bool
}

// supervisor is the part of the core that keeps the drivers running.
type supervisor struct {
	// current is the driver in service. primary is its instance, and nil while that is down.
	current   *program
	primary   *instance
	restartAt time.Duration
	// candidate becomes the primary when it has answered its first event.
	candidate *instance
	// fallback always has the fallback's port, also while it waits to be launched.
	fallback *instance
	// running are the instances that were launched and have not exited.
	running []*instance

	// launches are instances that need a goroutine, and closes are drivers that are done with.
	launches []*instance
	closes   []Driver
}

func (c *core) startDrivers() {
	c.fallback = c.newInstance(&program{Driver: c.config.Fallback.withDefaults()}, c.mediator.AttachFallback())
	c.launch(c.fallback)
	c.current = &program{Driver: c.config.Driver.withDefaults()}
	c.nominate(c.current)
}

// serving returns the instance that new requests go to.
func (c *core) serving() *instance {
	if c.primary != nil {
		return c.primary
	}
	return c.fallback
}

func (c *core) nominate(p *program) {
	c.candidate = c.newInstance(p, c.mediator.Attach())
	c.launch(c.candidate)
}

func (c *core) launch(in *instance) {
	in.launched, in.launchAt = true, c.now()
	in.program.instances++
	c.running, c.launches = append(c.running, in), append(c.launches, in)
}

// swap returns the new driver's first instance, or nil if the mediator has stopped.
func (c *core) swap(next Driver) *instance {
	if c.stopped {
		return nil
	}
	if c.candidate != nil {
		c.retire(c.candidate, errSwappedOut)
	}
	c.nominate(&program{Driver: next.withDefaults()})
	return c.candidate
}

// afterStep takes what came of a step of the instance, on the goroutine that made it.
func (c *core) afterStep(in *instance, err error) {
	if in.retired || c.stopped {
		return
	}
	for _, refusal := range in.refusals[:min(len(in.refusals), maxRefusals)] {
		c.judgeRefusal(in, refusal)
	}
	if err == nil && len(in.refusals) > maxRefusals {
		err = fmt.Errorf("it had over %d messages of one step refused", maxRefusals)
	}
	switch {
	case err != nil:
		c.raise(in, Incident{Kind: Crash, Detail: crashDetail(err), Stderr: in.stderr()}, in.subject())
		c.fail(in, err)
	case !in.greeted:
		c.greet(in)
	}
}

func crashDetail(err error) string {
	if errors.Is(err, mediator.ErrRetired) {
		return "it sent more messages than its budget allows"
	}
	return err.Error()
}

func (c *core) greet(in *instance) {
	in.greeted = true
	close(in.started)
	if in != c.candidate {
		return
	}
	if in.program != c.current {
		if c.primary != nil {
			c.retire(c.primary, errSwappedOut)
		}
		c.dismiss(c.current)
		c.current, c.limiter = in.program, limiter{}
		c.counts.Swaps++
	}
	c.primary, c.candidate = in, nil
}

// fail retires an instance, and arranges for the next. A restart never uses Port.Replace, which would
// give the same requests to the same code again, each time with a new deadline.
func (c *core) fail(in *instance, cause error) {
	c.retire(in, cause)
	p, now := in.program, c.now()
	if now-in.launchAt >= maxBackoff {
		p.backoff = 0
	}
	wait := p.backoff
	p.backoff = min(max(2*p.backoff, firstBackoff), maxBackoff)
	switch {
	case in == c.fallback:
		// Its requests end before there is a successor to inherit them, so that maxTries bounds them.
		_ = c.mediator.Poll() // the next turn acts on a fail-stop
		if p.instances >= maxHung {
			c.dismiss(p)
			p = &program{Driver: Driver{}.withDefaults()}
		}
		c.fallback = c.newInstance(p, c.mediator.AttachFallback())
		c.fallback.launchAt = now + min(wait, maxFallbackBackoff)
	case p == c.current:
		c.restartAt = now + p.backoff
	}
}

// retire takes away an instance's requests. Its goroutine exits as soon as the driver returns.
func (c *core) retire(in *instance, cause error) {
	in.retired = true
	in.port.Detach()
	in.nudge()
	if !in.greeted {
		in.greeted, in.startErr = true, cause
		close(in.started)
	}
	switch in {
	case c.primary:
		c.primary = nil
	case c.candidate:
		if c.candidate = nil; in.program != c.current {
			c.dismiss(in.program)
		}
	}
}

// exited is told that a retired instance has returned from its driver for good.
func (c *core) exited(in *instance) {
	c.running = slices.DeleteFunc(slices.Clone(c.running), func(other *instance) bool { return other == in })
	if in.program.instances--; in.program.dismissed {
		c.dismiss(in.program)
	}
}

func (c *core) dismiss(p *program) {
	if p.dismissed = true; p.instances == 0 {
		c.closes = append(c.closes, p.Driver)
	}
}

func (c *core) needsRestart() bool {
	return c.primary == nil && c.candidate == nil && c.current.instances < maxHung
}

func (c *core) nextRestart() (at time.Duration, due bool) {
	if at, due = c.restartAt, c.needsRestart(); !c.fallback.launched && (!due || c.fallback.launchAt < at) {
		return c.fallback.launchAt, true
	}
	return at, due
}

func (c *core) restartDue() {
	if c.stopped {
		return
	}
	if !c.fallback.launched && c.now() >= c.fallback.launchAt {
		c.launch(c.fallback)
		c.counts.Restarts++
	}
	if c.needsRestart() && c.now() >= c.restartAt {
		c.nominate(c.current)
		c.counts.Restarts++
	}
}

func (c *core) stopDrivers() {
	for _, in := range c.running {
		if !in.retired {
			c.retire(in, c.mediator.Err())
		}
	}
	c.dismiss(c.current)
	c.dismiss(c.fallback.program)
}
