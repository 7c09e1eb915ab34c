package mediator

import "time"

// NextWake returns the time by which [Mediator.Poll] must be called even if the
// device completes nothing. There is none while no request is pending.
func (m *Mediator) NextWake() (time.Duration, bool) {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	return m.wakeAt, m.pending.len() > 0
}

func (m *Mediator) runTimers(polledAt time.Duration) {
	if m.controllerIsLost(polledAt) {
		m.reset()
	}
	now := m.config.Clock.Now() // a reset takes time
	m.version++
	m.wakeAt = now + m.config.TickInterval
	m.reassign(now)
	m.tickOwners(nil)

	for s := range m.slots.outstanding {
		m.wakeAt = min(m.wakeAt, s.timeoutAt)
	}
	for r := range m.pending.all {
		if !r.letDown(now) {
			m.wakeAt = min(m.wakeAt, r.deadline)
		}
	}
}

// controllerIsLost reports whether an outstanding command is not going to complete.
func (m *Mediator) controllerIsLost(now time.Duration) bool {
	for s := range m.slots.outstanding {
		if now >= s.timeoutAt {
			return true
		}
	}
	return m.slots.taken != 0 && m.adapter.Fatal()
}

// tickOwners sends a Tick to each driver that owns a request, but for one.
func (m *Mediator) tickOwners(except *Port) {
	for _, owner := range m.owners {
		if owner != except {
			owner.tickDue = true
		}
	}
}
