package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// watcher is the reference driver, with a look at each event first.
type watcher struct {
	driver.Driver
	look func(driver.Event)
}

func (w watcher) Handle(event driver.Event, out driver.Sender) {
	w.look(event)
	w.Driver.Handle(event, out)
}

func watched(look func(driver.Event)) sim.Options {
	return sim.Options{Drivers: map[string]driver.Factory{"mine": func() driver.Driver { return watcher{reference.New(), look} }}}
}

func TestADriverSeesTheIDsTimesAndAddressesOfItsScenario(t *testing.T) {
	for _, hosted := range []string{"", " hosted"} {
		var ids []driver.RequestID
		var times []time.Duration
		var pages [][]nvme.IOVA
		result := run(t, "driver d1 mine"+hosted+`
			mediator clock=1193h
			write r1 0 24 id=0x100000002 address=0x3fffe000 split=2
			write r2 64 1
			settle
			wait 2400h
			read r3 0 24 id=0x100000002 address=0xfffff000
			read r4 64 1 id=2
			settle
			expect r3 ok
			expect r4 ok`, watched(func(event driver.Event) {
			if seen, ok := event.(*driver.Observation); ok && seen.FreeSlots.Has(0) {
				ids, times, pages = append(ids, seen.Request), append(times, seen.Now), append(pages, append([]nvme.IOVA(nil), seen.Pages...))
			}
		}))
		require.Equal(t, sim.Pass, result.Verdict, "%v %v", result.Violations, result.Inconclusive)
		require.Subset(t, []driver.RequestID{1<<32 | 2, 2}, ids)
		require.Equal(t, driver.RequestID(1<<32|2), ids[0])
		require.Equal(t, []time.Duration{1193 * time.Hour, 3593 * time.Hour}, []time.Duration{times[0], times[len(times)-1]})
		require.Equal(t, []nvme.IOVA{0x3fffe000, 0x3ffff000}, pages[0][:2])
		require.NotEqual(t, nvme.IOVA(0x40000000), pages[0][2])
		require.Contains(t, pages, []nvme.IOVA{0xfffff000, 0x100000000, 0x100001000})
		newSimulator(t).requireReplay(result, result.Recording().String())
	}
}

func TestADriverThatNarrowsIDsIsBlamed(t *testing.T) {
	result := run(t, "driver d1 mine\nwrite r1 0 1 id=0x100000001", watched(func(event driver.Event) {
		if dispatch, ok := event.(*driver.Dispatch); ok {
			dispatch.Request = driver.RequestID(uint32(dispatch.Request))
		}
	}))
	require.Equal(t, check.BlameDriver, result.Broke(check.Progress).Blame)
}

func TestTwoPendingRequestsCannotShareAnID(t *testing.T) {
	result := run(t, "write r1 0 1 id=2\nwrite r2 8 1", sim.Options{})
	require.Equal(t, sim.Inconclusive, result.Verdict)
	require.Contains(t, result.Inconclusive[0], "a pending request has that id")
}

func TestTheClockCannotOverflow(t *testing.T) {
	_, err := scenario.Parse("test", []byte("doorbell-scenario 1\nmediator clock=1752000h\nwait 1ns"))
	require.ErrorContains(t, err, "test:3: wait 1ns: the clock would pass the limit")
}
