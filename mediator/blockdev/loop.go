package blockdev

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Each instance of a driver has a goroutine, which also does the core's work between its steps. So a request
// usually passes through one goroutine, and a driver that hangs takes nothing with it. The watcher does
// the same work when the device completes a command later, and looks for stalls once a tick.

const (
	// maxSteps takes a driver from its dispatches to its verdicts. No request is let in
	// and no completion is taken meanwhile, since that would split the batch.
	maxSteps = 4
	// A Bus with no interrupts is polled without a pause for spinTime after anything has happened, and then once in each pollInterval.
	spinTime     = 2 * time.Millisecond
	pollInterval = time.Millisecond
)

// status is what a turn left behind.
type status struct {
	// submitted says that the mediator has requests, and results counts those that it has ended.
	submitted bool
	results   uint64
}

// turn applies a change to the core, if there is one, lets the core work, and then does what that left to do.
func (d *Device) turn(change func(*core)) status {
	d.coreLock.Lock()
	c := d.core
	wasStopped := c.stopped
	if change != nil {
		change(c)
	}
	c.work()

	if c.stopped && !wasStopped {
		close(d.stopped)
	}
	for _, in := range c.launches {
		go d.drive(in)
	}
	for _, incident := range c.raised {
		select {
		case d.incidents <- incident:
		default:
			c.counts.Suppressed++
		}
	}
	if serving := c.serving(); d.serving.Swap(serving) != serving {
		serving.nudge()
	}
	for _, in := range c.running {
		if in.asleep.Load() && in.port.HasEvent() {
			in.nudge()
		}
	}
	finished, closes := c.queue.finished.take(), c.closes
	c.launches, c.raised, c.closes = nil, nil, nil
	left := status{len(c.queue.submitted) > 0, c.queue.results}
	d.coreLock.Unlock()

	for r := finished.pop(); r != nil; r = finished.pop() {
		r.Done(r)
		d.unreplied.Done()
	}
	for _, done := range closes {
		_ = done.close() // nothing depends on it
	}
	return left
}

func (d *Device) takeInbox(c *core) {
	d.inboxLock.Lock()
	arrived := d.inbox.take()
	d.inboxLock.Unlock()
	for r := arrived.pop(); r != nil; r = arrived.pop() {
		c.queue.add(r)
	}
}

// drive is an instance's goroutine.
func (d *Device) drive(in *instance) {
	var left status
	for isFirst := true; ; isFirst = false {
		steps, err := d.stepAWhile(in, isFirst)
		if err != nil {
			break
		}
		if steps == 0 {
			d.rest(in, left)
		} else if d.callers.Load() > 1 {
			// Answer them and let them call again, or they would miss the next batch and need syncs of their own.
			d.turn(nil)
			runtime.Gosched()
		}
		left = d.turn(d.takeInbox)
	}
	in.closeDriver()
	d.turn(func(c *core) {
		c.exited(in)
		d.takeInbox(c)
	})
	d.watcher.nudge()
	close(in.exited)
}

// stepAWhile returns how many steps had work. An error ends the instance.
func (d *Device) stepAWhile(in *instance, isFirst bool) (steps int, err error) {
	for ; steps < maxSteps; steps++ {
		worked, err := in.step()
		if err != nil || len(in.refusals) > 0 || isFirst && steps == 0 {
			d.turn(func(c *core) { c.afterStep(in, err) })
		}
		if err != nil || !worked {
			return steps, err
		}
	}
	return steps, nil
}

// rest waits until the instance has an event, or the inbox may have a request for it.
func (d *Device) rest(in *instance, left status) {
	// A turn wakes only an instance that is asleep, so look once more after saying so.
	in.asleep.Store(true)
	defer in.asleep.Store(false)
	if in.port.HasEvent() {
		return
	}
	if left.submitted && d.watcher.interrupts == nil {
		d.watcher.nudge()
	}
	<-in.wake
}

type watcher struct {
	wake, quit chan struct{}
	// interrupts is nil for a Bus that has to be polled.
	interrupts <-chan struct{}
	// Unless parked is set, the timer will wake the watcher within a tick. So a new request wakes it only if it is.
	parked atomic.Bool
}

func (w *watcher) nudge() { signal(w.wake) }

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// watch is the watcher's goroutine. While the device is idle it waits with no timer.
func (d *Device) watch() {
	w, timer := &d.watcher, time.NewTimer(0)
	defer timer.Stop()
	var (
		lookAt, activeAt time.Time
		last             status
	)
	for {
		if w.parked.Load() || !time.Now().Before(lookAt) {
			lookAt = d.look()
		}
		left := d.turn(nil)
		if left != last {
			last, activeAt = left, time.Now()
		}
		switch polling := left.submitted && w.interrupts == nil; {
		case polling && time.Since(activeAt) < spinTime:
			runtime.Gosched()
			continue
		case polling:
			timer.Reset(pollInterval)
		case lookAt.IsZero():
			timer.Stop()
		default:
			timer.Reset(time.Until(lookAt))
		}
		select {
		case <-w.quit:
			return
		case <-w.wake:
			activeAt = time.Now()
		case <-w.interrupts:
		case <-timer.C:
		}
	}
}

// look has the core look for stalls, and returns when it should do so again, or the zero time for never.
func (d *Device) look() (next time.Time) {
	// It comes first, so that a request which this look misses will wake the watcher.
	d.watcher.parked.Store(true)
	d.turn(func(c *core) {
		c.lookForStalls()
		d.takeInbox(c) // the driver that would have done so may hang
		c.work()
		busy := c.isBusy()
		if at, due := c.nextLook(busy); due {
			next = time.Now().Add(at - c.now())
		}
		d.watcher.parked.Store(!busy || next.IsZero())
	})
	return next
}

func deliver(incidents <-chan Incident, to func(Incident)) {
	for incident := range incidents {
		if to != nil {
			to(incident.withScenario())
		}
	}
}

// awaitExits gives up on a driver that hangs.
func awaitExits(instances []*instance, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for _, in := range instances {
		select {
		case <-in.exited:
		case <-timer.C:
			return
		}
	}
}
