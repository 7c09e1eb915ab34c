package mediator

import "github.com/doorbell/doorbell/mediator/driver"

// Port is one driver's only way to the mediator, and its identity. The code that
// holds it is trusted to pass on that driver's messages and no other's.
type Port struct {
	m *Mediator
	// retired is set once the driver is detached or past its budget.
	retired bool
	// owned counts its requests. The mediator lists it among the owners while there are any.
	owned int
	// messages counts those sent since the state was at messagesSince.
	messages      int
	messagesSince version
	spent         tokenHistory
	// lastWrong is the verdict on its latest wrong command.
	lastWrong driver.Verdict

	hello   *driver.Hello // until delivered
	notices fifo[notice]
	tickDue bool
	// The events that Next lends out.
	notice notice
	tick   driver.Tick
}

// notice is a Dispatch or a Progress.
type notice struct {
	isDispatch bool
	dispatch   driver.Dispatch
	progress   driver.Progress
}

// noticesPerRequest leaves room for a dispatch, a command's end and the request's end.
const noticesPerRequest = 4

// Attach admits a driver. It owns no request until one is submitted to it.
func (m *Mediator) Attach() *Port {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	return m.attach()
}

// AttachFallback admits the driver that takes over the requests which others let
// down. It is trusted no more than they are. An earlier fallback becomes an ordinary driver.
func (m *Mediator) AttachFallback() *Port {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	m.endAllHolds()
	m.fallback = m.attach()
	m.wakeAt = 0
	return m.fallback
}

func (m *Mediator) attach() *Port {
	hello := m.hello
	hello.ListPages = m.slots.copyListPages()
	return &Port{m: m, hello: &hello}
}

// Replace detaches the driver and returns the port of a new one, which gets its
// requests and its place as the fallback, but none of its tokens.
func (p *Port) Replace() *Port {
	m := p.m
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	successor := m.attach()
	if m.fallback == p {
		m.fallback = successor
	}
	m.retire(p)
	now := m.config.Clock.Now()
	for r := range m.pending.all {
		if r.owner == p {
			m.handOver(r, successor, now)
		}
	}
	return successor
}

// Detach retires the driver. At the next [Mediator.Poll] its requests go to the fallback, or end.
func (p *Port) Detach() {
	p.m.commitLock.Lock()
	defer p.m.commitLock.Unlock()
	p.m.retire(p)
}

// Forfeit takes one request from the driver, as if its budget for it were spent. At the next
// [Mediator.Poll] the request goes to the fallback, or ends. It ignores a request that the driver does not own.
func (p *Port) Forfeit(id driver.RequestID) {
	p.m.commitLock.Lock()
	defer p.m.commitLock.Unlock()
	if r := p.m.find(id); r != nil && r.owner == p {
		p.m.exceedBudget(r)
	}
}

func (m *Mediator) retire(p *Port) {
	p.retired = true
	m.wakeAt = 0
}

func (p *Port) isRetired() bool {
	p.m.commitLock.Lock()
	defer p.m.commitLock.Unlock()
	return p.retired
}

// serves reports whether p may own this mediator's requests.
func (m *Mediator) serves(p *Port) bool { return p != nil && p.m == m && !p.retired }

// Next returns the driver's next event other than the answers to its messages.
// The event is good until the next call, so one goroutine at a time should use it.
func (p *Port) Next() (driver.Event, bool) {
	p.m.commitLock.Lock()
	defer p.m.commitLock.Unlock()

	if hello := p.hello; hello != nil {
		p.hello = nil
		return hello, true
	}
	var ok bool
	switch p.notice, ok = p.notices.pop(); {
	case ok && p.notice.isDispatch:
		return &p.notice.dispatch, true
	case ok:
		return &p.notice.progress, true
	case p.tickDue:
		p.tickDue = false
		p.tick.Now = p.m.config.Clock.Now()
		return &p.tick, true
	}
	return nil, false
}

// HasEvent reports whether [Port.Next] would return one.
func (p *Port) HasEvent() bool {
	p.m.commitLock.Lock()
	defer p.m.commitLock.Unlock()
	return p.hello != nil || p.notices.len() > 0 || p.tickDue
}

// notify queues an event. A driver that lets them pile up is retired, since the
// mediator may neither wait for it nor grow on its behalf.
func (p *Port) notify(n notice) {
	if p.notices.len()/noticesPerRequest >= p.m.config.MaxPending {
		p.m.retire(p)
		return
	}
	p.notices.push(n)
}

// admitMessage says whether the mediator is listening to this driver at all.
func (p *Port) admitMessage() driver.Reason {
	m := p.m
	if m.stopped != nil {
		return driver.Stopped
	}
	if p.messagesSince != m.version {
		p.messages, p.messagesSince = 0, m.version
	}
	if !p.retired && p.messages == m.config.MessageBudget {
		m.retire(p)
	}
	if p.retired {
		return driver.OverBudget
	}
	p.messages++
	return driver.Accepted
}
