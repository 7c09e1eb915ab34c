package sim

import (
	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Events reach a driver at once. Its messages travel, which is where the races come from.

const (
	// maxMail bounds one driver's messages on their way. A driver that sends more is detached.
	maxMail = 16_384
	// maxHostileMail is where a move's further messages get lost instead, so that
	// it is the mediator's budget that ends a flood.
	maxHostileMail = 512
	// maxSideBytes is well past what the mediator takes, so that it still sees too many.
	maxSideBytes = 8 * commitlog.MaxSideBytes
	// maxTracedSideBytes is as much of a move's as the checks need, to see that they are too many.
	maxTracedSideBytes = commitlog.MaxSideBytes + 1
	// maxSpareSideBytes bounds the room that all spare messages together keep for their next use.
	maxSpareSideBytes = 1 << 20
)

// message is an Observe or a Propose on its way to the mediator.
type message struct {
	from      *guest
	isPropose bool
	// proposal holds only the request of an Observe.
	proposal driver.Proposal
	move     adversary.Move
	// unheard keeps the answer from the driver, which did not send it.
	unheard bool
	// substitute has a scenario's token go in place of the driver's.
	substitute bool
	token      driver.Token
	// subject is the request that a command from this proposal would serve.
	subject *request
	// mayCommit is false for an Observe, and for a token that is not the subject's latest.
	mayCommit bool
	// tamperArmed has the proposal scribbled over while the mediator works on it.
	tamperArmed bool
	next        *message
}

// lane holds the messages that name one request, in the order sent.
type lane struct{ head, tail *message }

func (l *lane) push(m *message) {
	if l.head == nil {
		l.head = m
	} else {
		l.tail.next = m
	}
	l.tail, m.next = m, nil
}

func (l *lane) pop() *message {
	m := l.head
	l.head = m.next
	return m
}

// Observe implements driver.Sender.
func (g *guest) Observe(id driver.RequestID) { g.post(id) }

// Propose implements driver.Sender.
func (g *guest) Propose(p *driver.Proposal) {
	if m := g.post(p.Request); m != nil {
		m.isPropose = true
		m.proposal.Token, m.proposal.Command = p.Token, p.Command
		m.proposal.Side = append(m.proposal.Side, p.Side[:min(len(p.Side), maxSideBytes)]...)
		m.charge(0, len(m.proposal.Side))
	}
}

func (g *guest) post(label driver.RequestID) *message {
	w, move := g.world, g.driver.Current()
	if g.mail >= maxMail || move != 0 && g.mail >= maxHostileMail {
		g.overflowed = g.overflowed || move == 0
		return nil
	}
	m := w.newMessage(g, label)
	if m.move = move; move != 0 {
		w.hostileMessages++
	}
	m.charge(1, 0)
	r := w.requests.labelled(label)
	if r.id >= firstAuditID && g != w.auditor {
		r = w.requests.get(0) // no step can name a read-back request
	}
	r.lane.push(m)
	w.news = append(w.news, news{messageSent, r})
	return m
}

func (w *world) newMessage(from *guest, label driver.RequestID) *message {
	m := w.spareMail
	if m == nil {
		m = new(message)
	}
	w.spareMail = m.next
	side := m.proposal.Side[:0]
	w.spareSideBytes -= cap(side)
	*m = message{}
	m.from, m.proposal.Request, m.proposal.Side = from, label, side
	from.mail++
	w.mail++
	return m
}

func (w *world) recycle(m *message) {
	m.from.mail--
	w.mail--
	if w.spareSideBytes+cap(m.proposal.Side) > maxSpareSideBytes {
		m.proposal.Side = nil
	}
	w.spareSideBytes += cap(m.proposal.Side)
	m.from, m.next, w.spareMail = nil, w.spareMail, m
}

// dropMail loses the messages of one driver, or with nil of all.
func (w *world) dropMail(from *guest) {
	for _, r := range w.requests.all() {
		var kept lane
		for r.lane.head != nil {
			if m := r.lane.pop(); from == nil || m.from == from {
				w.recycle(m)
			} else {
				kept.push(m)
			}
		}
		r.lane = kept
	}
}
