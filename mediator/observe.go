package mediator

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Observe fills in the state that the request's next command depends on, with a
// token that supersedes the request's earlier one. It reuses seen.Pages. Unless
// it returns [driver.Accepted], seen holds nothing for the driver.
func (p *Port) Observe(id driver.RequestID, seen *driver.Observation) driver.Reason {
	m := p.m
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	reason := m.observe(p, id, seen)
	m.counts.answers[reason]++
	return reason
}

func (m *Mediator) observe(p *Port, id driver.RequestID, seen *driver.Observation) driver.Reason {
	*seen = driver.Observation{Pages: seen.Pages[:0]}
	if reason := p.admitMessage(); reason != driver.Accepted {
		return reason
	}
	r := m.find(id)
	if r == nil || r.owner != p {
		return driver.NotPermitted
	}

	now := m.config.Clock.Now()
	free, busy := m.openingFor(r, now)
	// A driver that has to wait is not to blame for looking again.
	charged := r.slot == nil && !busy && free != 0
	if r.overBudget || charged && r.observations == m.config.ObservationBudget {
		return m.exceedBudget(r)
	}
	bits, err := m.tokens.next()
	if err != nil {
		m.failStop(err)
		return driver.Stopped
	}
	if charged {
		r.observations++
	} else {
		m.loseRace(r)
	}
	r.voidToken(driver.Superseded)
	r.token = token{live: true, bits: bits, observedAt: m.version, expires: now + m.config.TokenLifetime, charged: charged}
	m.byToken.Put(tokenKey(bits), r)
	m.fresh.add(r)

	pages, offsetBytes := r.pagesFrom(r.done, m.hello.BlockBytes)
	reach := nvme.PagesTouched(offsetBytes, int(m.hello.MaxTransfer)*m.hello.BlockBytes)
	*seen = driver.Observation{
		Request:     id,
		Token:       bits,
		Now:         now,
		Expires:     r.token.expires,
		FreeSlots:   free,
		Done:        r.done,
		AllFUA:      r.allFUA,
		InFlight:    r.slot != nil,
		Busy:        busy,
		Pages:       append(seen.Pages, pages[:min(len(pages), reach)]...),
		OffsetBytes: offsetBytes,
	}
	return driver.Accepted
}
