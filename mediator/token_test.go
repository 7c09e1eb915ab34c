package mediator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestATokenWithAnyBitFlippedIsForged(t *testing.T) {
	r := newRig(t, mediator.Config{})
	p := r.plan(r.submit(write(100, 8)))
	for bit := range 8 * len(p.Token) {
		flip(p.Token[:], bit)
		r.refuse(p, driver.Forged)
		flip(p.Token[:], bit)
	}
	r.refuse(&plan{driver.Proposal{Command: p.Command}, r.port}, driver.Forged)
	r.accept(p)
}

func TestValidateConsumesTheToken(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	rejected := r.plan(j)
	r.refuse(rejected.at(200), driver.Mismatch)
	r.refuse(rejected.at(100), driver.Replayed)

	accepted := r.plan(j)
	command := r.accept(accepted)
	r.refuse(accepted, driver.Replayed)
	r.succeed(command)
	r.requireEnd(j, mediator.OK, 8)
	r.refuse(accepted, driver.Replayed)
}

func TestALaterObservationSupersedes(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	first, second := r.plan(j), r.plan(j)
	r.refuse(first, driver.Superseded)
	r.accept(second)
}

func TestATokenDiesWithItsRequestThoughTheIDIsUsedAgain(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(ask(driver.Flush, 0, 0))
	command := r.start(j)
	old := r.plan(j)
	r.succeed(command)
	r.requireEnd(j, mediator.OK, 0)

	require.NoError(t, r.Submit(j.Request, r.port))
	r.refuse(old, driver.Superseded)
}

func TestATokenExpiresAtItsStatedTime(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	seen := r.observe(j)
	require.Equal(t, r.clock.now+defaults.TokenLifetime, seen.Expires)
	r.clock.now = seen.Expires
	r.refuse(r.encode(j, seen, 0, 8), driver.Expired)

	p := r.plan(j)
	r.clock.Sleep(defaults.TokenLifetime - 1)
	r.accept(p)
}

func TestAVeryOldReplayReadsAsForged(t *testing.T) {
	const remembered = 64
	r := newRig(t, limited(mediator.Limits{ObservationBudget: 2 * remembered}))
	j := r.submit(write(100, 8))
	old := r.plan(j)
	for range remembered {
		r.observe(j)
	}
	r.refuse(old, driver.Superseded)
	r.observe(j)
	r.refuse(old, driver.Forged)
}

func TestOnlyAChangeThatMattersMakesATokenStale(t *testing.T) {
	for _, c := range []struct {
		name        string
		mine, other mediator.Request
		otherSlot   driver.Slot
		stale       bool
	}{
		{"same slot", write(100, 8), write(200, 8), 0, true},
		{"overlapping write", write(100, 8), write(107, 8), 1, true},
		{"overlapping read", write(100, 8), ask(driver.Read, 93, 8), 1, true},
		{"adjacent write", write(100, 8), write(108, 8), 1, false},
		{"both read", ask(driver.Read, 100, 8), ask(driver.Read, 100, 8), 1, false},
		{"flush", write(0, 8), ask(driver.Flush, 0, 0), 1, false},
	} {
		for _, change := range []string{"commit", "completion", "both"} {
			t.Run(c.name+"/"+change, func(t *testing.T) {
				r := newRig(t, mediator.Config{})
				mine, other := r.submit(c.mine), r.submit(c.other)
				p := r.planIn(mine, 0)
				command := r.accept(r.planIn(other, c.otherSlot))
				if change == "completion" {
					p = r.planIn(mine, 0)
				}
				if change != "commit" {
					r.succeed(command)
					r.requireEnd(other, mediator.OK, other.Blocks)
				}
				if c.stale {
					r.refuse(p, driver.Stale)
				} else {
					r.accept(p)
				}
			})
		}
	}
}

func TestProgressMakesATokenStale(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(ask(driver.Read, 100, 2*pieceBlocks))
	command := r.start(j)
	early := r.plan(j)
	r.succeed(command)
	r.refuse(early, driver.Stale)
}

func TestAnotherDriverChangesNothing(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{ObservationBudget: 1, ProposalBudget: 1}))
	thief := r.Attach()
	j := r.submit(write(100, 8))
	p := r.plan(j)
	for range 3 {
		seen := r.observe(r.submitTo(thief, write(200, 8)))
		r.requireReason(driver.NotPermitted, thief.Observe(j.ID, seen))
		require.Equal(t, driver.Observation{Pages: []nvme.IOVA{}}, *seen)
		r.refuse(p.via(thief), driver.Forged)
	}
	r.accept(p)
	r.refuse(p.via(thief), driver.Forged)
}

func TestTheTokenAndNotTheLabelNamesTheRequest(t *testing.T) {
	r := newRig(t, mediator.Config{})
	first, second := r.plan(r.submit(write(100, 8))), r.plan(r.submit(write(200, 8)))
	first.Token = second.Token
	verdict := r.refuse(first, driver.Mismatch)
	require.Equal(t, driver.Verdict{
		Request: first.Request, Token: second.Token, Reason: driver.Mismatch,
		Clause: "WRITE: lba = req.lba + req.progress", Field: "lba", Want: 200, Got: 100,
	}, verdict)
}
