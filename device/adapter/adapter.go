// Package adapter drives one NVMe controller through a [device.Bus]: bring-up,
// one polled I/O queue pair, and reset. It is part of the trusted base. It does
// not judge commands; the mediator does that before it calls Submit.
//
// An Adapter starts no goroutine and waits only through its clock. Its user
// serializes all calls.
package adapter

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// Config says what to open. The zero Config is namespace 1 at depth 1.
type Config struct {
	// Namespace is the one that Geometry describes. 0 means 1.
	Namespace nvme.Namespace
	// Depth is how many commands the caller wants outstanding at once. 0 means 1.
	Depth int
}

type state uint8

const (
	// unknown is any time when commands may be running but none may be sent.
	unknown state = iota
	halted
	running
	closed
)

// Adapter is an open controller.
type Adapter struct {
	bus          device.Bus
	clock        device.Clock
	config       Config
	capabilities nvme.Capabilities
	// readyTimeout is how long a start or a reset may take.
	readyTimeout time.Duration
	state        state

	identity  identity
	admin, io queuePair
	// reply receives the data of admin commands.
	reply   region
	adminID nvme.CommandID
	mapped  []device.IOVA
}

// Open resets the controller, identifies it and creates the queues.
//
// The reset comes first, because an earlier owner may have crashed with commands
// still running. After an error nothing stays mapped, unless the controller
// could not be stopped and so may still use that memory.
func Open(bus device.Bus, clock device.Clock, config Config) (*Adapter, error) {
	if config.Namespace == 0 {
		config.Namespace = 1
	}
	if config.Depth == 0 {
		config.Depth = 1
	}
	a := &Adapter{bus: bus, clock: clock, config: config}
	a.capabilities = nvme.Capabilities(a.readRegister64(nvme.RegCAP))
	a.readyTimeout = a.capabilities.LongestReadyTimeout(func() uint32 { return bus.ReadRegister(nvme.RegCRTO) }) + readyGrace
	if err := a.Disable(); err != nil {
		return nil, err
	}
	if err := a.bringUp(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *Adapter) bringUp() (err error) {
	if a.config.Depth < 0 {
		return fmt.Errorf("adapter: depth %d is negative", a.config.Depth)
	}
	if err = checkCapabilities(a.capabilities); err != nil {
		return err
	}
	if a.admin, err = a.newQueuePair(adminQueue, adminEntries); err != nil {
		return err
	}
	if a.reply, err = a.newRegion(nvme.IdentifyBytes, device.Write); err != nil {
		return err
	}
	if err = a.start(); err != nil {
		return err
	}
	if a.identity, err = a.identify(); err != nil {
		return err
	}
	// A ring with every entry in use would look empty, so one stays free.
	if a.io, err = a.newQueuePair(ioQueue, a.identity.Depth+1); err != nil {
		return err
	}
	return a.createQueues()
}

// Geometry describes the namespace and the limits that commands must keep to.
func (a *Adapter) Geometry() Geometry { return a.identity.Geometry }

// Submit copies the command into the queue and rings the doorbell. It panics if
// the adapter is disabled or Geometry.Depth commands are outstanding already.
func (a *Adapter) Submit(command *nvme.Command) {
	a.Enqueue(command)
	a.Ring()
}

// Enqueue is Submit without the doorbell. The controller does not see the command until [Adapter.Ring].
func (a *Adapter) Enqueue(command *nvme.Command) {
	if a.state != running {
		panic("adapter: Submit on a controller that is not enabled")
	}
	a.io.enqueue(command)
}

// Ring gives the controller all the commands that were enqueued, with one write to the doorbell.
func (a *Adapter) Ring() { a.io.ring(a.bus) }

// Poll returns the next completion, if there is one, having already told the
// controller that it was consumed. When there is none it touches no register.
// From Disable until Enable there is none.
func (a *Adapter) Poll() (nvme.Completion, bool) {
	if a.state != running {
		return nvme.Completion{}, false
	}
	return a.io.poll(a.bus)
}

// Fatal reports whether the controller has failed or is gone.
func (a *Adapter) Fatal() bool {
	// All ones has this bit too.
	return a.bus.ReadRegister(nvme.RegCSTS)&nvme.CSTSFatal != 0
}

// Enable brings the queues back, empty, after a Disable that succeeded. It
// fails, and disables again, if the device is no longer the one that was opened.
func (a *Adapter) Enable() error {
	if a.state != halted {
		return errors.New("adapter: Enable needs a Disable that succeeded")
	}
	if err := a.resume(); err != nil {
		return errors.Join(err, a.Disable())
	}
	return nil
}

func (a *Adapter) resume() error {
	if err := a.start(); err != nil {
		return err
	}
	found, err := a.identify()
	if err != nil {
		return err
	}
	if found != a.identity {
		return fmt.Errorf("adapter: the device changed across a reset: was %+v, is %+v", a.identity, found)
	}
	return a.createQueues()
}

// Close disables the controller, then unmaps the adapter's memory. If the
// controller does not stop, the memory stays mapped and Close can be tried
// again. Close does not flush.
func (a *Adapter) Close() error {
	if err := a.Disable(); err != nil {
		return err
	}
	var failures error
	for _, address := range a.mapped {
		if err := a.bus.Unmap(address); err != nil {
			failures = errors.Join(failures, fmt.Errorf("adapter: unmap %#x: %w", address, err))
		}
	}
	a.mapped, a.state = nil, closed
	return failures
}
