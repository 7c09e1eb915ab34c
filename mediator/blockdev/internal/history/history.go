// Package history remembers what a driver was lately told, and writes that as a scenario.
package history

import (
	"fmt"
	"strings"
	"sync"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

const remembered = 1024

// Recorder is the history of one instance of a driver. The zero Recorder is empty. It is safe for concurrent
// use, since the scenario of a driver that hangs is written by another goroutine.
type Recorder struct {
	lock       sync.Mutex
	dispatches [remembered]driver.Dispatch
	tokens     [remembered]struct {
		bits    driver.Token
		request driver.RequestID
	}
	dispatched, observed uint64
}

// Event notes what the driver is about to be told.
func (r *Recorder) Event(event driver.Event) {
	r.lock.Lock()
	defer r.lock.Unlock()
	switch e := event.(type) {
	case *driver.Dispatch:
		r.dispatches[r.dispatched%remembered] = *e
		r.dispatched++
	case *driver.Observation:
		entry := &r.tokens[r.observed%remembered]
		entry.bits, entry.request = e.Token, e.Request
		r.observed++
	}
}

// Observe notes a message of the driver's.
func (r *Recorder) Observe(driver.RequestID) {}

// Propose notes a message of the driver's. The proposal may be nil.
func (r *Recorder) Propose(*driver.Proposal) {}

// RequestOf returns the request that a token was given for, if it is one of the driver's latest.
func (r *Recorder) RequestOf(token driver.Token) (driver.RequestID, bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for age := range min(r.observed, remembered) {
		if entry := &r.tokens[(r.observed-1-age)%remembered]; entry.bits == token {
			return entry.request, true
		}
	}
	return 0, false
}

// Dispatch returns what the driver was told of a request that it still owns, or that ended lately.
func (r *Recorder) Dispatch(id driver.RequestID) (driver.Dispatch, bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, d := range r.dispatches[:min(r.dispatched, remembered)] {
		if d.Request == id {
			return d, true
		}
	}
	return driver.Dispatch{}, false
}

// Case is what a scenario needs besides the history.
type Case struct {
	Geometry adapter.Geometry
	// Config has its specification and its limits filled in.
	Config mediator.Config
	// Subject is the request concerned, or zero. Verdict is zero unless a message was refused.
	Subject driver.RequestID
	Verdict driver.Verdict
	// These are for the reader.
	Kind, Driver, SHA256, Detail string
}

// Scenario returns the text of a scenario file.
func (r *Recorder) Scenario(c Case) string {
	var text strings.Builder
	fmt.Fprintf(&text, "doorbell-scenario 1\ndevice block-bytes=%d blocks=%d\n", c.Geometry.BlockBytes, c.Geometry.Capacity)
	switch d, known := r.Dispatch(c.Subject); {
	case !known || d.Op == driver.Flush:
		text.WriteString("flush r1\n")
	case d.Durable:
		fmt.Fprintf(&text, "%v r1 %d %d durable\n", d.Op, d.LBA, d.Blocks)
	default:
		fmt.Fprintf(&text, "%v r1 %d %d\n", d.Op, d.LBA, d.Blocks)
	}
	return text.String()
}
