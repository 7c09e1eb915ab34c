package mediator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

type driverFunc func(driver.Event, driver.Sender)

func (f driverFunc) Handle(event driver.Event, out driver.Sender) { f(event, out) }

// settle steps a host until it is idle or fails.
func settle(t *testing.T, host *mediator.Host) error {
	for range 2 * defaults.MessageBudget {
		if worked, err := host.Step(); err != nil || !worked {
			return err
		}
	}
	t.Fatal("the host never came to rest")
	return nil
}

func TestHostAnswersEachMessageOnceInOrder(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	port := m.Attach()
	m.submitTo(port, write(100, 8))
	var got []string
	host := mediator.NewHost(port, driverFunc(func(event driver.Event, out driver.Sender) {
		name := fmt.Sprintf("%T", event)
		switch e := event.(type) {
		case *driver.Dispatch:
			out.Observe(e.Request + 1)
			out.Observe(e.Request)
			out.Propose(nil)
		case *driver.Verdict:
			name = fmt.Sprint(e.Request, " ", e.Reason)
		}
		got = append(got, name)
	}))
	require.NoError(t, settle(t, host))
	require.Equal(t, []string{"*driver.Hello", "*driver.Dispatch", "2 not-permitted", "*driver.Observation", "0 forged"}, got)
}

func TestHostDropsABadDriverAndTheFallbackFinishes(t *testing.T) {
	for message, misbehave := range map[string]func(driver.Sender){
		"panicked: oops": func(driver.Sender) { panic("oops") },
		"messages in one step": func(out driver.Sender) {
			for range 10 * defaults.MessageBudget {
				out.Observe(1)
			}
		},
		"retired": func(out driver.Sender) { out.Observe(1) }, // once for each answer, for ever
	} {
		t.Run(message, func(t *testing.T) {
			m := newMediator(t, mediator.Config{})
			port, events := m.Attach(), 0
			bad := mediator.NewHost(port, driverFunc(func(_ driver.Event, out driver.Sender) {
				events++
				misbehave(out)
			}))
			fallback := mediator.NewHost(m.AttachFallback(), reference.New())
			req := m.submitTo(port, write(100, 8))
			require.ErrorContains(t, settle(t, bad), message)
			eventsAtFailure := events

			require.NoError(t, m.Poll())
			require.NoError(t, settle(t, fallback))
			m.succeed(m.bus.sent[0])
			m.requireEnd(req, mediator.OK, 8)
			require.ErrorContains(t, settle(t, bad), message)
			require.Equal(t, eventsAtFailure, events)
		})
	}
}

func TestHostDoesNotBlameTheDriverForAPanicInTheTrustedBase(t *testing.T) {
	honest := reference.New()
	for name, d := range map[string]driver.Driver{
		"plain": reference.New(),
		"recovering": driverFunc(func(event driver.Event, out driver.Sender) {
			defer func() { _ = recover() }()
			honest.Handle(event, out)
		}),
	} {
		m := newMediator(t, mediator.Config{})
		port := m.Attach()
		m.submitTo(port, write(100, 8))
		m.bus.atDoorbell = func(nvme.Command) { panic("half committed") }
		require.Panics(t, func() { _ = settle(t, mediator.NewHost(port, d)) }, name)
	}
}

func TestADriverCannotGrowItsHostByObservingALongRequest(t *testing.T) {
	t.Run("in a flood", func(t *testing.T) { requireHostStaysSmall(t, 3, 4000) })
	t.Run("step after step", func(t *testing.T) { requireHostStaysSmall(t, 400, 100) })
}

// requireHostStaysSmall has a driver send the given number of observations in each step.
// At first they are all of one long request, and later they alternate between two.
func requireHostStaysSmall(t *testing.T, steps, messages int) {
	const mostBytes = 4000 * 256
	m := newMediatorOn(t, model.Config{MaxTransferPages: 1024}, withLimits(mediator.Limits{TickInterval: time.Millisecond}))
	long := []submission{m.submit(write(0, 8192)), m.submit(write(8192, 8192))}
	want := map[driver.RequestID][]nvme.IOVA{}
	for _, req := range long {
		want[req.ID] = m.observe(req).Pages
		m.start(req) // so that observations cost no budget
	}
	ticks, answered := 0, 0
	host := mediator.NewHost(m.port, driverFunc(func(event driver.Event, out driver.Sender) {
		switch e := event.(type) {
		case *driver.Tick:
			ticks++
			for i := range messages {
				out.Observe(long[i%min(ticks, 2)].ID)
			}
		case *driver.Observation:
			if slices.Equal(want[e.Request], e.Pages) {
				answered++
			}
			clear(e.Pages) // which must not show in the next
		}
	}))
	before := liveHeapBytes(host)
	for range steps {
		require.NoError(t, m.pollAfter(time.Millisecond))
		_, err := host.Step()
		require.NoError(t, err)
	}
	require.Equal(t, (steps-1)*messages, answered)
	require.Less(t, liveHeapBytes(host), before+mostBytes)
}
