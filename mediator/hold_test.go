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

// crowding is a driver that is quicker than the fallback, and sends only permitted one-block pieces.
type crowding struct {
	*rig
	jobs     []job
	commands int
}

// press has each job take a slot, whatever it was told.
func (c *crowding) press(choose func(driver.SlotSet) driver.Slot) {
	drain[driver.Tick](c.port)
	for _, j := range c.jobs {
		if seen := c.observe(j); !seen.Blocked() {
			c.accept(c.encode(j, seen, choose(seen.FreeSlots), 1))
			c.commands++
		} else if !seen.InFlight {
			require.NotEqual(c.t, driver.Accepted, c.port.Propose(&c.encode(j, seen, 0, 1).Proposal).Reason)
		}
	}
}

func (c *crowding) finishAll() {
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
				c := &crowding{rig: newRig(t, limited(mediator.Limits{Depth: attack.depth, ProposalBudget: 1 << 20}))}
				port := c.AttachFallback()
				fallback := mediator.NewHost(port, honest())
				victims := []mediator.Request{durable(write(500, 3*pieceBlocks)), ask(driver.Read, 900, 8), ask(driver.Flush, 0, 0)}
				for _, victim := range victims {
					c.submitTo(port, victim)
				}
				for _, start := range attack.starts {
					c.jobs = append(c.jobs, c.submit(ask(driver.WriteZeroes, start, long)))
				}
				for ended := 0; ended < len(victims); {
					c.press(attack.choose)
					_, err := fallback.Step()
					require.NoError(t, err)
					c.finishAll()
					ended += collectOK(t, c.Mediator)
					require.Less(t, c.commands, 300)
				}
				before := c.commands
				c.press(attack.choose)
				require.Equal(t, before+len(c.jobs), c.commands, "a hold ends with its request")
			})
		}
	}
}

// starve has the fallback's requests lose races, until a slot is held.
func (r *rig) starve(rival job, victims ...job) {
	for range 4 {
		require.True(r.t, r.observe(rival).FreeSlots.Has(0))
		var late []*plan
		for _, victim := range victims {
			late = append(late, r.plan(victim))
		}
		r.succeed(r.accept(r.planPiece(rival, 1)))
		for _, proposal := range late {
			r.refuse(proposal, driver.Stale)
		}
	}
	require.False(r.t, r.observe(rival).FreeSlots.Has(0))
}

func TestAHoldEnds(t *testing.T) {
	for name, end := range map[string]func(*rig, *mediator.Port){
		"when the fallback has hung":      func(r *rig, _ *mediator.Port) { r.clock.Sleep(defaults.TokenLifetime) },
		"when it is replaced":             func(_ *rig, fallback *mediator.Port) { fallback.Replace() },
		"when it is detached":             func(_ *rig, fallback *mediator.Port) { fallback.Detach() },
		"when it is the fallback no more": func(r *rig, _ *mediator.Port) { r.AttachFallback() },
	} {
		r := newRig(t, mediator.Config{})
		fallback, rival := r.AttachFallback(), r.submit(ask(driver.WriteZeroes, 1000, 1<<17))
		r.starve(rival, r.submitTo(fallback, write(0, 8)))
		drain[driver.Tick](r.port)
		end(r, fallback)
		require.NoError(t, r.Poll())
		require.NotEmpty(t, drain[driver.Tick](r.port), name)
		require.True(t, r.observe(rival).FreeSlots.Has(0), name)
	}
}

func TestTheFallbackEarnsNoHoldByItself(t *testing.T) {
	r := newRig(t, mediator.Config{})
	fallback, other := r.AttachFallback(), r.submit(write(1000, 8))
	waiting, blocking := r.submitTo(fallback, write(0, 100)), r.submitTo(fallback, write(0, 100))
	r.start(r.submit(write(2000, 8)))
	for range 20 {
		piece := r.accept(r.planPiece(blocking, 1))
		require.True(t, r.observe(waiting).Busy)
		r.succeed(piece)
	}
	r.succeed(r.bus.sent[slices.IndexFunc(r.bus.sent, func(c nvme.Command) bool { return c.LBA() == 2000 })])
	require.Equal(t, defaults.Depth, r.observe(other).FreeSlots.Len())
}

func TestTheRangeOfEveryStarvedRequestIsHeld(t *testing.T) {
	r := newRig(t, mediator.Config{})
	fallback, rival := r.AttachFallback(), r.submit(ask(driver.WriteZeroes, 1000, 1<<17))
	r.starve(rival, r.submitTo(fallback, write(0, 8)), r.submitTo(fallback, write(100, 8)))
	for start, held := range map[nvme.LBA]bool{0: true, 100: true, 200: false} {
		require.Equal(t, held, r.observe(r.submit(write(start, 8))).Busy, start)
	}
}

func TestAFormerFallbackIsShownEverySlot(t *testing.T) {
	r := newRig(t, mediator.Config{})
	victim := r.submitTo(r.AttachFallback(), write(0, 8))
	r.starve(r.submit(ask(driver.WriteZeroes, 1000, 1<<17)), victim)
	require.Equal(t, 1, r.observe(victim).FreeSlots.Len())
	r.AttachFallback()
	require.Equal(t, defaults.Depth, r.observe(victim).FreeSlots.Len())
}

func TestWaitingForItsOwnCommandEarnsTheFallbackNoHold(t *testing.T) {
	r := newRig(t, mediator.Config{})
	waiting, rival := r.submitTo(r.AttachFallback(), write(0, 8)), r.submit(ask(driver.WriteZeroes, 1000, 1<<17))
	r.accept(r.encode(waiting, r.observe(waiting), 1, 8))
	for range 20 {
		r.succeed(r.accept(r.planPiece(rival, 1)))
		require.True(t, r.observe(waiting).InFlight)
	}
	require.True(t, r.observe(rival).FreeSlots.Has(0))
}
