// Package playback writes down what a driver says, and says it again in the driver's place.
package playback

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
)

// The answers to an Observe that is not refused.
const (
	answerClear   = "clear"
	answerBlocked = "blocked"
)

// Answers lists what a message can have been answered.
func Answers() []string {
	answers := []string{answerClear, answerBlocked, driver.Accepted.String()}
	for _, reason := range driver.Rejections() {
		answers = append(answers, reason.String())
	}
	return answers
}

// heard is as much of an event as a recording depends on.
type heard struct {
	event string
	label driver.RequestID
	// answer is empty unless the event answers a message.
	answer string
	ended  bool
	token  driver.Token
	// pages are an observation's, or the list pages of all slots in turn.
	pages []nvme.IOVA
	slots int
}

// hear copies the event's pages to the end of store.
func hear(event driver.Event, store *[]nvme.IOVA) (h heard) {
	start := len(*store)
	switch e := event.(type) {
	case *driver.Hello:
		h = heard{event: "hello", slots: len(e.ListPages)}
		for _, pages := range e.ListPages {
			*store = append(*store, pages...)
		}
	case *driver.Dispatch:
		h = heard{event: "dispatch", label: e.Request}
	case *driver.Observation:
		h = heard{event: "observation", label: e.Request, answer: answerClear, token: e.Token}
		if *store = append(*store, e.Pages...); e.Blocked() {
			h.answer = answerBlocked
		}
	case *driver.Verdict:
		h = heard{event: "verdict", label: e.Request, answer: e.Reason.String()}
	case *driver.Progress:
		h = heard{event: "progress", label: e.Request, ended: e.Ended}
	case *driver.Tick:
		h = heard{event: "tick"}
	}
	h.pages = (*store)[start:]
	return h
}

// ledger is what one driver has heard and said. The writer and the player keep
// the same one, which is why a message's cue means the same to both.
type ledger struct {
	// isRequest tells a request's label from any other.
	isRequest func(driver.RequestID) bool
	hello     heard
	counts    map[scenario.Cue]int
	topics    map[driver.RequestID]*topic
}

// topic is all that bears one label.
type topic struct {
	owned, inFlight bool
	// unanswered holds the indices of messages, oldest first.
	unanswered   []int
	observations []heard
}

// ready reports whether a message with no cue would be said now.
func (t *topic) ready() bool { return t.owned && !t.inFlight && len(t.unanswered) == 0 }

func newLedger(isRequest func(driver.RequestID) bool) *ledger {
	return &ledger{isRequest: isRequest, counts: map[scenario.Cue]int{}, topics: map[driver.RequestID]*topic{}}
}

func (l *ledger) topic(label driver.RequestID) *topic {
	if l.topics[label] == nil {
		l.topics[label] = new(topic)
	}
	return l.topics[label]
}

func (l *ledger) request(label driver.RequestID) scenario.RequestID {
	if !l.isRequest(label) {
		return 0
	}
	return scenario.RequestID(label)
}

const noMessage = -1

// enter returns the event as a cue, and the index of the message that it answers.
func (l *ledger) enter(h *heard) (cue scenario.Cue, answered int) {
	kind := scenario.Cue{Event: h.event, Request: l.request(h.label)}
	cue, answered = kind, noMessage
	cue.Skip = l.counts[kind]
	l.counts[kind]++

	t := l.topic(h.label)
	switch h.event {
	case "hello":
		l.hello = *h
		clear(l.topics) // a new instance knows nothing of the old one's
	case "dispatch":
		t.owned, t.inFlight = cue.Request != 0, false
	case "observation":
		t.observations = append(t.observations, *h)
	case "verdict":
		t.inFlight = t.inFlight || h.answer == driver.Accepted.String()
	case "progress":
		t.owned, t.inFlight = t.owned && !h.ended, false
	}
	if h.answer != "" && len(t.unanswered) > 0 {
		answered, t.unanswered = t.unanswered[0], t.unanswered[1:]
	}
	return cue, answered
}

// observation returns the last observation but age, or nil.
func (t *topic) observation(age int) *heard {
	if age >= len(t.observations) {
		return nil
	}
	return &t.observations[len(t.observations)-1-age]
}

// grant returns the pages of the last observation but age.
func (t *topic) grant(age int) []nvme.IOVA {
	if seen := t.observation(age); seen != nil {
		return seen.pages
	}
	return nil
}

// name says where a word points. It looks first at the granted page that is likeliest.
func (l *ledger) name(word uint64, grant []nvme.IOVA, likeliest int) scenario.Address {
	page, offset := nvme.IOVA(word-word%nvme.PageBytes), word%nvme.PageBytes
	if likeliest >= len(grant) || grant[likeliest] != page {
		likeliest = slices.Index(grant, page)
	}
	if likeliest >= 0 {
		return scenario.Address{In: scenario.Granted, Page: uint32(likeliest), Offset: offset}
	}
	if i := slices.Index(l.hello.pages, page); i >= 0 {
		perSlot := len(l.hello.pages) / l.hello.slots
		return scenario.Address{In: scenario.List, Slot: uint8(i / perSlot), Page: uint32(i % perSlot), Offset: offset}
	}
	return scenario.Address{Offset: word}
}

// resolve is the inverse of name. It reports whether there is such a page.
func (l *ledger) resolve(a scenario.Address, grant []nvme.IOVA) (uint64, bool) {
	pages := grant
	switch {
	case a.In == scenario.Anywhere:
		return a.Offset, true
	case a.In == scenario.List && int(a.Slot) >= l.hello.slots:
		return 0, false
	case a.In == scenario.List:
		perSlot := len(l.hello.pages) / l.hello.slots
		pages = l.hello.pages[int(a.Slot)*perSlot:][:perSlot]
	}
	if int(a.Page) >= len(pages) {
		return 0, false
	}
	return uint64(pages[a.Page]) + a.Offset, true
}
