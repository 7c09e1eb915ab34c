package mediator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestATokenWithAnyBitFlippedIsForged(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	p := m.draft(m.submit(write(100, 8)))
	for bit := range 8 * len(p.Token) {
		flip(p.Token[:], bit)
		m.refuse(p, driver.Forged)
		flip(p.Token[:], bit)
	}
	m.refuse(&draft{driver.Proposal{Command: p.Command}, m.port}, driver.Forged)
	m.accept(p)
}

func TestValidateConsumesTheToken(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	rejected := m.draft(req)
	m.refuse(rejected.at(200), driver.Mismatch)
	m.refuse(rejected.at(100), driver.Replayed)

	accepted := m.draft(req)
	command := m.accept(accepted)
	m.refuse(accepted, driver.Replayed)
	m.succeed(command)
	m.requireEnd(req, mediator.OK, 8)
	m.refuse(accepted, driver.Replayed)
}

func TestALaterObservationSupersedes(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	first, second := m.draft(req), m.draft(req)
	m.refuse(first, driver.Superseded)
	m.accept(second)
}

func TestATokenDiesWithItsRequestThoughTheIDIsUsedAgain(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(newRequest(driver.Flush, 0, 0))
	command := m.start(req)
	old := m.draft(req)
	m.succeed(command)
	m.requireEnd(req, mediator.OK, 0)

	require.NoError(t, m.Submit(req.Request, m.port))
	m.refuse(old, driver.Superseded)
}

func TestATokenExpiresAtItsStatedTime(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	seen := m.observe(req)
	require.Equal(t, m.clock.now+defaults.TokenLifetime, seen.Expires)
	m.clock.now = seen.Expires
	m.refuse(m.encode(req, seen, 0, 8), driver.Expired)

	p := m.draft(req)
	m.clock.Sleep(defaults.TokenLifetime - 1)
	m.accept(p)
}

func TestAVeryOldReplayReadsAsForged(t *testing.T) {
	const remembered = 64
	m := newMediator(t, withLimits(mediator.Limits{ObservationBudget: 2 * remembered}))
	req := m.submit(write(100, 8))
	old := m.draft(req)
	for range remembered {
		m.observe(req)
	}
	m.refuse(old, driver.Superseded)
	m.observe(req)
	m.refuse(old, driver.Forged)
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
		{"overlapping read", write(100, 8), newRequest(driver.Read, 93, 8), 1, true},
		{"adjacent write", write(100, 8), write(108, 8), 1, false},
		{"both read", newRequest(driver.Read, 100, 8), newRequest(driver.Read, 100, 8), 1, false},
		{"flush", write(0, 8), newRequest(driver.Flush, 0, 0), 1, false},
	} {
		for _, change := range []string{"commit", "completion", "both"} {
			t.Run(c.name+"/"+change, func(t *testing.T) {
				m := newMediator(t, mediator.Config{})
				mine, other := m.submit(c.mine), m.submit(c.other)
				p := m.draftIn(mine, 0)
				command := m.accept(m.draftIn(other, c.otherSlot))
				if change == "completion" {
					p = m.draftIn(mine, 0)
				}
				if change != "commit" {
					m.succeed(command)
					m.requireEnd(other, mediator.OK, other.Blocks)
				}
				if c.stale {
					m.refuse(p, driver.Stale)
				} else {
					m.accept(p)
				}
			})
		}
	}
}

func TestProgressMakesATokenStale(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(newRequest(driver.Read, 100, 2*pieceBlocks))
	command := m.start(req)
	early := m.draft(req)
	m.succeed(command)
	m.refuse(early, driver.Stale)
}

func TestAnotherDriverChangesNothing(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{ObservationBudget: 1, ProposalBudget: 1}))
	thief := m.Attach()
	req := m.submit(write(100, 8))
	p := m.draft(req)
	for range 3 {
		seen := m.observe(m.submitTo(thief, write(200, 8)))
		m.requireReason(driver.NotPermitted, thief.Observe(req.ID, seen))
		require.Equal(t, driver.Observation{Pages: []nvme.IOVA{}}, *seen)
		m.refuse(p.via(thief), driver.Forged)
	}
	m.accept(p)
	m.refuse(p.via(thief), driver.Forged)
}

func TestTheTokenAndNotTheLabelNamesTheRequest(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	first, second := m.draft(m.submit(write(100, 8))), m.draft(m.submit(write(200, 8)))
	first.Token = second.Token
	verdict := m.refuse(first, driver.Mismatch)
	require.Equal(t, driver.Verdict{
		Request: first.Request, Token: second.Token, Reason: driver.Mismatch,
		Clause: "WRITE: lba = req.lba + req.progress", Field: "lba", Want: 200, Got: 100,
	}, verdict)
}
