// Package shim lets a run steer a real controller as it does the model.
//
// Commands go from the adapter's own queue straight to the drive, and run when the
// drive likes. Only the completions are held back: the drive posts them to a queue
// of the shim's, which passes each on when the run says so. That is enough to stage
// every order of completions, and every fault but a power cut: the command has
// really run, and is reported as failed, twice, or never.
package shim

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/snoop"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Shim is a sim.Drive.
type Shim struct {
	fence *fence.Fence
	clock device.Clock
	terms sim.Terms
	// Patience is how long the drive may take over a command.
	Patience time.Duration
	// DrainsBeforeReset lets the drive finish every command first. QEMU can crash otherwise.
	DrainsBeforeReset bool
	// Silent says that it took longer. No command is waited for after that one.
	Silent bool
	// DriveErrors counts the commands that it failed by itself.
	DriveErrors uint64

	limits    scenario.Device
	doorbells snoop.Doorbells
	memory    snoop.Memory
	admin     snoop.Admin
	private   snoop.Mapping

	queues
	failed, jammed bool
	// resetIgnored holds while a jam keeps a reset from the drive.
	resetIgnored bool
}

// New returns a shim whose runs have executions after that of the terms.
func New(below *fence.Fence, clock device.Clock, terms sim.Terms) *Shim {
	return &Shim{fence: below, clock: clock, terms: terms, Patience: 30 * time.Second, doorbells: snoop.FindDoorbells(below)}
}

func (s *Shim) Terms() sim.Terms { return s.terms }

func (s *Shim) Begin(limits scenario.Device) (err error) {
	if err := s.End(); err != nil {
		return err
	}
	s.limits = limits
	s.terms.Execution++
	s.private = snoop.Mapping{Memory: device.NewPages(1)}
	s.private.Address, err = s.Map(s.private.Memory, device.Write)
	return err
}

// End halts the controller, and then takes back all that the last run left mapped.
func (s *Shim) End() error {
	if len(s.memory.Mappings) == 0 {
		return nil
	}
	s.JamReset(false)
	s.WriteRegister(nvme.RegCC, 0)
	if !s.await(func() bool { return s.fence.ReadRegister(nvme.RegCSTS)&nvme.CSTSReady == 0 }) {
		return errors.New("the controller does not reset")
	}
	for len(s.memory.Mappings) > 0 {
		if err := s.Unmap(s.memory.Mappings[0].Address); err != nil {
			return fmt.Errorf("taking back a run's memory: %w", err)
		}
	}
	return nil
}

// awaitStart comes before a reset, which is undefined in a controller that is still starting.
// The adapter waits too, but the run may have shown it another status.
func (s *Shim) awaitStart() {
	if s.fence.ReadRegister(nvme.RegCC)&nvme.CCEnable != 0 {
		s.await(func() bool { return s.fence.ReadRegister(nvme.RegCSTS)&(nvme.CSTSReady|nvme.CSTSFatal) != 0 })
	}
}

// await waits for the drive, in real time.
func (s *Shim) await(done func() bool) bool {
	const spins, longestPause = 64, time.Millisecond
	deadline := s.clock.Now() + s.Patience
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

func (s *Shim) Map(memory []byte, access device.Access) (device.IOVA, error) {
	address, err := s.fence.Map(memory, access)
	if err == nil {
		s.memory.Add(snoop.Mapping{Address: address, Memory: memory, Access: access})
	}
	return address, err
}

func (s *Shim) Unmap(address device.IOVA) error {
	err := s.fence.Unmap(address)
	if err == nil {
		s.memory.Remove(address)
	}
	return err
}

func (s *Shim) ReadRegister(register device.Register) uint32 {
	value := s.fence.ReadRegister(register)
	switch {
	case value == ^uint32(0):
	case register == nvme.RegCAP:
		value = value&^0xffff | min(value&0xffff, uint32(s.limits.QueueEntries-1))
	case register == nvme.RegVS:
		value = max(value, limitsVersion)
	case register == nvme.RegCSTS && s.failed:
		value |= nvme.CSTSFatal
	}
	return value
}

func (s *Shim) WriteRegister(register device.Register, value uint32) {
	switch register {
	case s.doorbells.Tail:
		s.ring(value)
		return
	case s.doorbells.Head:
		s.hostHead = value
		s.passOn()
		return
	case s.doorbells.AdminTail:
		s.ringAdmin(value)
		return
	case nvme.RegCC:
		if value&nvme.CCEnable == 0 {
			if s.resetIgnored = s.jammed && s.fence.ReadRegister(nvme.RegCC)&nvme.CCEnable != 0; s.resetIgnored {
				return
			}
			for i := 0; s.DrainsBeforeReset && i < len(s.rung); i++ {
				s.answer(s.rung[i].id)
			}
			s.awaitStart()
			s.queues, s.failed = queues{}, false
		}
	}
	s.admin.Follow(register, value)
	s.fence.WriteRegister(register, value)
}
