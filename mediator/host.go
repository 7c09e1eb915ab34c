package mediator

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Host passes events and messages between a port and a driver, for one goroutine.
// It survives the driver's panic, but it does not confine it: a driver linked in as
// a Go value can loop for ever or reach the process's memory.
type Host struct {
	port   *Port
	driver driver.Driver
	// Answers to the messages of one step are delivered in the next.
	answers, delivering answers
	// seen receives each observation from the mediator, and lent is the one that the driver has in hand.
	seen, lent driver.Observation
	err        error
	// unreturned counts the driver's calls into the mediator that have not returned.
	unreturned int
}

var errRetired = errors.New("mediator: the driver is retired: detached, replaced or past its budget")

// NewHost connects a driver to a port that nothing else uses.
func NewHost(port *Port, d driver.Driver) *Host { return &Host{port: port, driver: d} }

// Step gives the driver all that is waiting for it, and reports whether there was
// anything. It fails once the driver has panicked or been retired, and from then
// on the driver gets no more.
func (h *Host) Step() (worked bool, err error) {
	h.delivering, h.answers = h.answers, h.delivering
	for i := range h.delivering.list {
		if a := &h.delivering.list[i]; a.observed {
			h.deliver(h.delivering.copyObservation(a.index, &h.lent))
		} else {
			h.deliver(&a.verdict)
		}
		worked = true
	}
	h.delivering.clear()
	for event, ok := h.port.Next(); ok; event, ok = h.port.Next() {
		h.deliver(event)
		worked = true
	}
	if h.port.isRetired() {
		h.fail(errRetired)
	}
	return worked, h.err
}

func (h *Host) deliver(event driver.Event) {
	if h.err == nil {
		defer h.catchPanic()
		h.driver.Handle(event, (*hostSender)(h))
		if h.unreturned > 0 {
			panic("mediator: the driver recovered from a panic in the trusted base")
		}
	}
}

// catchPanic lets the trusted base's own panic pass, since it may have left half a commit.
func (h *Host) catchPanic() {
	if h.unreturned > 0 {
		return
	}
	if cause := recover(); cause != nil {
		h.fail(fmt.Errorf("mediator: the driver panicked: %v", cause))
	}
}

func (h *Host) fail(err error) {
	if h.err == nil {
		h.err = err
		h.port.Detach()
	}
}

// hasRoom fails a driver that has sent too much.
func (h *Host) hasRoom() bool {
	if budget := h.port.m.config.MessageBudget; len(h.answers.list) > budget {
		h.fail(fmt.Errorf("mediator: the driver sent over %d messages in one step", budget))
		return false
	}
	return true
}

// hostSender keeps the Host's own methods out of the driver's reach.
type hostSender Host

func (s *hostSender) Observe(id driver.RequestID) {
	if !(*Host)(s).hasRoom() {
		return
	}
	s.unreturned++
	reason := s.port.Observe(id, &s.seen)
	s.unreturned--
	if reason == driver.Accepted {
		s.answers.addObservation(s.seen)
	} else {
		s.answers.addVerdict(driver.Verdict{Request: id, Reason: reason})
	}
}

func (s *hostSender) Propose(p *driver.Proposal) {
	if (*Host)(s).hasRoom() {
		s.unreturned++
		s.answers.addVerdict(s.port.Propose(p))
		s.unreturned--
	}
}
