package mediator_test

import (
	"fmt"
	"math/bits"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// greedyDriver is a driver that is quicker than the fallback, and sends only permitted one-block pieces.
type greedyDriver struct {
	*testMediator
	requests []submission
	commands int
}

// takeSlots proposes for every request with no command in flight, even one that was told to wait.
func (c *greedyDriver) takeSlots(choose func(driver.SlotSet) driver.Slot) {
	drain[driver.Tick](c.port)
	for _, req := range c.requests {
		if seen := c.observe(req); !seen.Blocked() {
			c.accept(c.encode(req, seen, choose(seen.FreeSlots), 1))
			c.commands++
		} else if !seen.InFlight {
			require.NotEqual(c.t, driver.Accepted, c.port.Propose(&c.encode(req, seen, 0, 1).Proposal).Reason)
		}
	}
}

func (c *greedyDriver) finishAll() {
	c.clock.Sleep(time.Millisecond)
	for _, command := range c.bus.sent {
		c.succeed(command)
	}
	c.bus.sent = nil
}

func TestTheFallbackIsNotStarved(t *testing.T) {
	const far, long = 10_000, 1 << 17
	highest := func(free driver.SlotSet) driver.Slot { return driver.Slot(bits.Len64(uint64(free)) - 1) }
	attacks := map[string]struct {
		depth  int
		starts []nvme.LBA
		choose func(driver.SlotSet) driver.Slot
	}{
		"the lowest slot":  {16, []nvme.LBA{far}, driver.SlotSet.Lowest},
		"the highest slot": {16, []nvme.LBA{far}, highest},
		"every slot":       {3, []nvme.LBA{far, far + long, far + 2*long}, driver.SlotSet.Lowest},
		"the only slot":    {1, []nvme.LBA{far}, driver.SlotSet.Lowest},
		"the range":        {16, []nvme.LBA{0}, highest},
	}
	for name, attack := range attacks {
		for i, honest := range []driver.Factory{reference.New, elevator.New, batcher.New} {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				c := &greedyDriver{testMediator: newMediator(t, withLimits(mediator.Limits{Depth: attack.depth, ProposalBudget: 1 << 20}))}
				port := c.AttachFallback()
				fallback := mediator.NewHost(port, honest())
				victims := []mediator.Request{durable(write(500, 3*pieceBlocks)), newRequest(driver.Read, 900, 8), newRequest(driver.Flush, 0, 0)}
				for _, victim := range victims {
					c.submitTo(port, victim)
				}
				for _, start := range attack.starts {
					c.requests = append(c.requests, c.submit(newRequest(driver.WriteZeroes, start, long)))
				}
				for ended := 0; ended < len(victims); {
					c.takeSlots(attack.choose)
					_, err := fallback.Step()
					require.NoError(t, err)
					c.finishAll()
					ended += collectOK(t, c.Mediator)
					require.Less(t, c.commands, 300)
				}
				before := c.commands
				c.takeSlots(attack.choose)
				require.Equal(t, before+len(c.requests), c.commands, "a hold ends with its request")
			})
		}
	}
}

// starve has the fallback's requests lose races, until a slot is held.
func (m *testMediator) starve(rival submission, victims ...submission) {
	for range 4 {
		require.True(m.t, m.observe(rival).FreeSlots.Has(0))
		var late []*draft
		for _, victim := range victims {
			late = append(late, m.draft(victim))
		}
		m.succeed(m.accept(m.draftPiece(rival, 1)))
		for _, proposal := range late {
			m.refuse(proposal, driver.Stale)
		}
	}
	require.False(m.t, m.observe(rival).FreeSlots.Has(0))
}

func TestAHoldEnds(t *testing.T) {
	for name, end := range map[string]func(*testMediator, *mediator.Port){
		"when the fallback has hung":      func(m *testMediator, _ *mediator.Port) { m.clock.Sleep(defaults.TokenLifetime) },
		"when it is replaced":             func(_ *testMediator, fallback *mediator.Port) { fallback.Replace() },
		"when it is detached":             func(_ *testMediator, fallback *mediator.Port) { fallback.Detach() },
		"when it is the fallback no more": func(m *testMediator, _ *mediator.Port) { m.AttachFallback() },
	} {
		m := newMediator(t, mediator.Config{})
		fallback, rival := m.AttachFallback(), m.submit(newRequest(driver.WriteZeroes, 1000, 1<<17))
		m.starve(rival, m.submitTo(fallback, write(0, 8)))
		drain[driver.Tick](m.port)
		end(m, fallback)
		require.NoError(t, m.Poll())
		require.NotEmpty(t, drain[driver.Tick](m.port), name)
		require.True(t, m.observe(rival).FreeSlots.Has(0), name)
	}
}

func TestTheFallbackEarnsNoHoldByItself(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	fallback, other := m.AttachFallback(), m.submit(write(1000, 8))
	waiting, blocking := m.submitTo(fallback, write(0, 100)), m.submitTo(fallback, write(0, 100))
	m.start(m.submit(write(2000, 8)))
	for range 20 {
		piece := m.accept(m.draftPiece(blocking, 1))
		require.True(t, m.observe(waiting).Busy)
		m.succeed(piece)
	}
	m.succeed(m.bus.sent[slices.IndexFunc(m.bus.sent, func(c nvme.Command) bool { return c.LBA() == 2000 })])
	require.Equal(t, defaults.Depth, m.observe(other).FreeSlots.Len())
}

func TestTheRangeOfEveryStarvedRequestIsHeld(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	fallback, rival := m.AttachFallback(), m.submit(newRequest(driver.WriteZeroes, 1000, 1<<17))
	m.starve(rival, m.submitTo(fallback, write(0, 8)), m.submitTo(fallback, write(100, 8)))
	for start, held := range map[nvme.LBA]bool{0: true, 100: true, 200: false} {
		require.Equal(t, held, m.observe(m.submit(write(start, 8))).Busy, start)
	}
}

func TestAFormerFallbackIsShownEverySlot(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	victim := m.submitTo(m.AttachFallback(), write(0, 8))
	m.starve(m.submit(newRequest(driver.WriteZeroes, 1000, 1<<17)), victim)
	require.Equal(t, 1, m.observe(victim).FreeSlots.Len())
	m.AttachFallback()
	require.Equal(t, defaults.Depth, m.observe(victim).FreeSlots.Len())
}

func TestWaitingForItsOwnCommandEarnsTheFallbackNoHold(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	waiting, rival := m.submitTo(m.AttachFallback(), write(0, 8)), m.submit(newRequest(driver.WriteZeroes, 1000, 1<<17))
	m.accept(m.encode(waiting, m.observe(waiting), 1, 8))
	for range 20 {
		m.succeed(m.accept(m.draftPiece(rival, 1)))
		require.True(t, m.observe(waiting).InFlight)
	}
	require.True(t, m.observe(rival).FreeSlots.Has(0))
}

func TestOnlySoManyRequestsAreStarvedAtOnce(t *testing.T) {
	const mostStarved = 64
	m := newMediator(t, withLimits(mediator.Limits{Depth: 1}))
	fallback := m.AttachFallback()
	var waiting []submission
	for i := range nvme.LBA(mostStarved + 1) {
		waiting = append(waiting, m.submitTo(fallback, write(100+i, 1)))
	}
	var racers []submission
	for range 4 {
		racers = append(racers, m.submit(write(0, 1)))
	}
	for i, racer := range racers {
		command := m.start(racer)
		for _, req := range waiting {
			m.observe(req)
		}
		if i < len(racers)-1 {
			m.succeed(command)
		}
	}
	isHeld := func(req submission) bool { return m.observe(m.submit(write(req.LBA, 1))).Busy }
	require.True(t, isHeld(waiting[mostStarved-1]))
	require.False(t, isHeld(waiting[mostStarved]))

	fallback.Forfeit(waiting[0].ID)
	require.NoError(t, m.Poll())
	m.observe(waiting[mostStarved])
	require.True(t, isHeld(waiting[mostStarved]), "it has its turn when another ends")
}
