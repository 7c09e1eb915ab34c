// Package shim lets the simulator control a real drive as it controls the model.
//
// Commands go from the adapter's own queue straight to the drive, and run when the
// drive likes. Only the completions are held back: the drive posts them to a private
// queue, and the shim passes each on when the run says so. That is enough to produce
// every order of completions, and every fault but a power cut: the command has really
// run, and is reported as failed, twice, or never. For a dropped or misdirected write,
// the shim changes the command before the drive fetches it.
//
// It also lowers the limits that the drive states to those of the run's scenario.
package shim

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// commandTimeout is how long the drive may take over a command.
const commandTimeout = 30 * time.Second

// Shim is a [sim.Drive].
type Shim struct {
	// Bus leads to the fence.
	buswatch.Bus
	fence *fence.Fence
	clock device.Clock
	terms sim.Terms
	// DrainsBeforeReset lets the drive finish every command first. QEMU can crash otherwise.
	DrainsBeforeReset bool
	// Timeout, unless nil, says what the drive failed to do in time. No command is waited for after that.
	Timeout error

	// readyTimeout is how long the drive may take to start or to reset.
	readyTimeout time.Duration
	limits       scenario.Device
	privateQueue buswatch.Mapping

	queues
	// failed makes the controller seem to have a fatal status. jammed is the jam-reset fault.
	failed, jammed bool
	// resetIgnored is set while the jam-reset fault keeps a reset from reaching the drive.
	resetIgnored bool
}

// New returns a shim. Each run gets the next execution number after terms.Execution.
func New(below *fence.Fence, clock device.Clock, terms sim.Terms) *Shim {
	s := &Shim{fence: below, clock: clock, terms: terms, readyTimeout: buswatch.ReadyTimeout(below)}
	s.Attach(below)
	return s
}

func (s *Shim) Terms() sim.Terms { return s.terms }

func (s *Shim) Begin(limits scenario.Device) (err error) {
	if err := s.End(); err != nil {
		return err
	}
	s.limits = limits
	s.terms.Execution++
	s.privateQueue = buswatch.Mapping{Memory: device.NewPages(1)}
	s.privateQueue.Address, err = s.Map(s.privateQueue.Memory, device.Write)
	return err
}

// End halts the controller, and then unmaps all that the last run left mapped.
func (s *Shim) End() error {
	if len(s.Mappings) == 0 {
		return nil
	}
	s.JamReset(false)
	s.WriteRegister(nvme.RegCC, 0)
	if s.fence.ReadRegister(nvme.RegCSTS)&nvme.CSTSReady != 0 {
		return errors.New("the controller does not reset, so its memory stays mapped; cycle the drive's power before the next run")
	}
	for len(s.Mappings) > 0 {
		if err := s.Unmap(s.Mappings[0].Address); err != nil {
			return fmt.Errorf("unmapping a run's memory: %w", err)
		}
	}
	return nil
}

// awaitAnswer waits for a command. A drive that does not answer is shown to the run as failed.
func (s *Shim) awaitAnswer(answered func() bool) bool {
	if s.Timeout == nil && !s.await(commandTimeout, answered) {
		s.Timeout = fmt.Errorf("the drive left a command unanswered for %v", commandTimeout)
	}
	s.failed = s.failed || s.Timeout != nil
	return s.Timeout == nil
}

// await waits for the drive, in real time.
func (s *Shim) await(timeout time.Duration, done func() bool) bool {
	const spins, longestPause = 64, time.Millisecond
	deadline := s.clock.Now() + timeout
	for tries := 0; ; tries++ {
		late := s.clock.Now() > deadline
		if done() {
			return true
		}
		if late {
			return false
		}
		if tries > spins {
			s.clock.Sleep(min(time.Duration(tries-spins)*5*time.Microsecond, longestPause))
		}
	}
}

func (s *Shim) Sleep(d time.Duration) {
	if !s.resetIgnored {
		s.clock.Sleep(d)
	}
}

// Fields of CAP. A run is told the shortest timeout, since it sees every start and reset end at once.
const capEntries, capTimeout, capHalfASecond = 0xffff, 0xff << 24, 1 << 24

func (s *Shim) ReadRegister(register device.Register) uint32 {
	value := s.fence.ReadRegister(register)
	switch {
	case value == ^uint32(0):
	case register == nvme.RegCAP:
		value = value&^(capTimeout|capEntries) | capHalfASecond | min(value&capEntries, uint32(s.limits.QueueEntries-1))
	case register == nvme.RegCRTO:
		value = 0
	case register == nvme.RegVS:
		// The adapter would not ask an older drive for its limits, so the shim could state none.
		value = max(value, identify.LimitsVersion)
	case register == nvme.RegCSTS && s.failed:
		value |= nvme.CSTSFatal
	}
	return value
}

func (s *Shim) WriteRegister(register device.Register, value uint32) {
	switch register {
	case s.Doorbells.Tail:
		s.ring(value)
	case s.Doorbells.Head:
		s.adapterHead = value
		s.postReleased()
	case s.Doorbells.AdminTail:
		s.ringAdmin(value)
	case nvme.RegCC:
		s.configure(value)
	default:
		s.Bus.WriteRegister(register, value)
	}
}
