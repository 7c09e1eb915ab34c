package blockdev

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

func TestANeglectedRequestGoesToTheFallbackAfterThePatience(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: neglectful})
	first := s.start(writeAt(trigger))
	s.start(writeAt(trigger))
	s.wait(900 * time.Millisecond)
	require.NoError(t, s.serve(writeAt(1)), "its other requests are served")
	require.Empty(t, s.raised)
	s.wait(100 * time.Millisecond)
	require.Equal(t, driver.RequestID(1), s.onlyIncident(Stall).Request.Request)
	s.completeAll()
	s.requireOK(first)
}

func TestANeglectedRequestIsNoticedOnADeviceThatIsNeverIdle(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{Driver: neglectful, Config: mediator.Config{Limits: mediator.Limits{MaxPending: 4}}})
	s.start(writeAt(trigger))
	s.start(writeAt(0))
	var passed nvme.LBA
	for ; len(s.raised) == 0; passed++ {
		require.Less(t, passed, trigger)
		s.completeOne(model.Execution{})
		s.start(writeAt(passed))
		s.wait(s.config.TickInterval)
	}
	require.Equal(t, trigger, s.onlyIncident(Stall).Request.LBA)
	require.Equal(t, nvme.LBA(4*overtakingRounds+10), passed)
}

func TestADriverThatTalksAndSendsNothingIsStalled(t *testing.T) {
	chatty := faulty{onEvent: func(_ driver.Event, out driver.Sender) bool {
		out.Observe(99)
		return false
	}}
	s := newStepper(t, model.Config{}, Config{})
	s.swap(chatty.driver())
	s.stepAll()
	s.queue.add(new(writeAt(1)))
	for range 10 {
		require.Empty(t, s.raised)
		for range chattySteps {
			s.stepAll()
		}
		s.clock.Sleep(s.config.TickInterval)
		s.look()
	}
	s.onlyIncident(Stall)
}

func TestHonestDriversAreNotBlamedForASlowDevice(t *testing.T) {
	for _, honest := range []driver.Factory{reference.New, elevator.New, batcher.New} {
		s := newStepper(t, model.Config{}, Config{Driver: Driver{New: honest}, Config: mediator.Config{Limits: mediator.Limits{Depth: 2}}})
		var requests []*Request
		for range 30 {
			requests = append(requests, s.start(writeAt(nvme.LBA(s.random.IntN(4)))))
		}
		for s.wait(2 * time.Second); len(s.log.outstanding) > 0; s.wait(2 * time.Second) {
			s.completeOne(model.Execution{})
		}
		for _, r := range requests {
			s.requireOK(r)
		}
		require.Empty(t, s.raised)
		require.Zero(t, s.counters().Handovers)
	}
}

func TestADriverIsNotBlamedWhileItHasNoChanceToRun(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	s.queue.add(new(writeAt(1)))
	for range 100 {
		s.turn()
		s.clock.Sleep(s.config.TickInterval)
		s.look()
	}
	require.Empty(t, s.raised)
}

func TestADriverThatHangsIsReplacedOnlyAFewTimes(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	hangs := 0
	for ; s.primary != nil; hangs++ {
		require.Less(t, hangs, 2*maxHung)
		hung := s.primary
		hung.asleep.Store(false)
		hung.inDriver.Store(true)
		hung.events.Add(1)
		for range 1 + 10 {
			_, due := s.nextLook()
			require.True(t, due && !hung.retired)
			s.look()
		}
		require.True(t, hung.retired)
		s.clock.Sleep(maxBackoff)
		if s.turn(); s.candidate != nil {
			s.afterStep(s.candidate, nil)
		}
	}
	require.Equal(t, maxHung, hangs)
	require.Contains(t, s.raised[0].Detail, "did not return from an event within 1s")
}

func TestADriverHasLongerToStart(t *testing.T) {
	s := newStepper(t, model.Config{}, Config{})
	slow := s.swap(Driver{})
	slow.inDriver.Store(true)
	for range 10 * startPatience {
		require.False(t, slow.retired)
		s.look()
	}
	require.ErrorContains(t, slow.startErr, "within 30s")
}
