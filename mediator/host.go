package mediator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Host passes events and messages between a port and a driver, for one goroutine.
// It survives the driver's panic, but it does not confine it: a driver linked in as
// a Go value can loop for ever or reach the process's memory.
type Host struct {
	port   *Port
	driver driver.Driver
	// Answers to the messages of one step are delivered in the next.
	answers, delivering []answer
	err                 error
	// unreturned counts the driver's calls into the mediator that have not returned.
	unreturned int
}

var errRetired = errors.New("mediator: the driver is retired: detached, replaced or past its budget")

type answer struct {
	observed    bool
	observation driver.Observation
	verdict     driver.Verdict
}

// NewHost connects a driver to a port that nothing else uses.
func NewHost(port *Port, d driver.Driver) *Host { return &Host{port: port, driver: d} }

// Step gives the driver all that is waiting for it, and reports whether there was
// anything. It fails once the driver has panicked or been retired, and from then
// on the driver gets no more.
func (h *Host) Step() (worked bool, err error) {
	h.delivering, h.answers = h.answers, h.delivering[:0]
	for i := range h.delivering {
		if a := &h.delivering[i]; a.observed {
			h.deliver(&a.observation)
		} else {
			h.deliver(&a.verdict)
		}
		worked = true
	}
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

// nextAnswer returns room for one more answer, or nil when the driver has sent too much.
func (h *Host) nextAnswer() *answer {
	if budget := h.port.m.config.MessageBudget; len(h.answers) > budget {
		h.fail(fmt.Errorf("mediator: the driver sent over %d messages in one step", budget))
		return nil
	}
	h.answers = slices.Grow(h.answers, 1)[:len(h.answers)+1]
	return &h.answers[len(h.answers)-1]
}

// hostSender keeps the Host's own methods out of the driver's reach.
type hostSender Host

func (s *hostSender) Observe(id driver.RequestID) {
	if a := (*Host)(s).nextAnswer(); a != nil {
		s.unreturned++
		reason := s.port.Observe(id, &a.observation)
		s.unreturned--
		a.observed, a.verdict = reason == driver.Accepted, driver.Verdict{Request: id, Reason: reason}
	}
}

func (s *hostSender) Propose(p *driver.Proposal) {
	if a := (*Host)(s).nextAnswer(); a != nil {
		s.unreturned++
		a.observed, a.verdict = false, s.port.Propose(p)
		s.unreturned--
	}
}
