package playback

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Reel holds what the drivers of one run heard and said, as it was. That is cheap enough
// for every run, and it has to be: a driver that is not deterministic may fail only once.
type Reel struct {
	turns []turn
	said  []utterance
	pages []nvme.IOVA
	bytes []byte
}

// turn is one event, and the end of the utterances that answered it.
type turn struct {
	driver scenario.DriverID
	heard  heard
	end    int
}

type utterance struct {
	kind string
	// proposal has only the label of an Observe. Its Side is the cause of a failure.
	proposal driver.Proposal
}

// Limits keep what a flood leaves on the reel to what the simulator would carry.
type Limits struct{ MessagesPerEvent, SideBytes int }

// Rewind empties the reel, and keeps its memory.
func (r *Reel) Rewind() {
	*r = Reel{turns: r.turns[:0], said: r.said[:0], pages: r.pages[:0], bytes: r.bytes[:0]}
}

// Record returns a driver that is the inner one, on the record.
func (r *Reel) Record(id scenario.DriverID, inner driver.Driver, limits Limits) driver.Driver {
	return &microphone{reel: r, id: id, inner: inner, limits: limits}
}

type microphone struct {
	reel   *Reel
	id     scenario.DriverID
	inner  driver.Driver
	limits Limits

	out  driver.Sender
	room int
}

func (m *microphone) Handle(event driver.Event, out driver.Sender) {
	r := m.reel
	r.turns = append(r.turns, turn{m.id, hear(event, &r.pages), len(r.said)})
	m.out, m.room = out, m.limits.MessagesPerEvent
	defer func() {
		if cause := recover(); cause != nil {
			text := fmt.Sprint(cause)
			m.keep(scenario.SayFail, &driver.Proposal{}, []byte(text[:min(len(text), scenario.MaxCauseBytes)]))
			panic(cause)
		}
	}()
	m.inner.Handle(event, m)
}

func (m *microphone) Observe(id driver.RequestID) {
	if m.room--; m.room >= 0 {
		m.keep(scenario.SayObserve, &driver.Proposal{Request: id}, nil)
		m.out.Observe(id)
	}
}

func (m *microphone) Propose(p *driver.Proposal) {
	if m.room--; m.room >= 0 {
		m.keep(scenario.SayPropose, p, p.Side[:min(len(p.Side), m.limits.SideBytes)])
		m.out.Propose(p)
	}
}

func (m *microphone) keep(kind string, p *driver.Proposal, side []byte) {
	r := m.reel
	r.bytes = append(r.bytes, side...)
	r.said = append(r.said, utterance{kind, driver.Proposal{Request: p.Request, Token: p.Token, Command: p.Command, Side: r.bytes[len(r.bytes)-len(side):]}})
	r.turns[len(r.turns)-1].end = len(r.said)
}
