package mediator

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Outcome is how a request ended.
type Outcome uint8

const (
	// OK means that all of the request was done.
	OK Outcome = iota + 1
	// NotStarted means that nothing of it reached the device.
	NotStarted
	// Short means that the first Done blocks were done, the piece after them is
	// indeterminate, and nothing is promised durable.
	Short
	// Failed means that its range is indeterminate, or that its flush failed or never came.
	Failed
)

var outcomeNames = [...]string{OK: "ok", NotStarted: "not-started", Short: "short", Failed: "failed"}

func (o Outcome) String() string {
	if o < OK || o > Failed {
		return "unknown"
	}
	return outcomeNames[o]
}

// Result is the reply to a request.
type Result struct {
	Request driver.RequestID
	Outcome Outcome
	// Done is all the blocks for OK, those confirmed for Short, and otherwise zero.
	Done nvme.Blocks
	// Withheld says that the device may still reach the buffer, since it could not
	// be reset or the buffer could not be unmapped. Do not use that memory again.
	Withheld bool
}

// Collect returns the oldest result not yet collected.
func (m *Mediator) Collect() (Result, bool) {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	return m.results.pop()
}

// end releases all that a request holds and queues its result.
func (m *Mediator) end(r *request, outcome Outcome) {
	result := Result{Request: r.ID, Outcome: outcome}
	switch outcome {
	case OK:
		result.Done = r.Blocks
	case Short:
		result.Done = r.done
	}
	// Unmapping under a running command would turn its DMA into silent data loss.
	result.Withheld = r.slot != nil || !m.revokeBuffer(r)
	m.withdraw(r)
	m.forget(r)
	m.results.push(result)
}

// abandon ends a request that will get no further command, with what is known of it.
func (m *Mediator) abandon(r *request) {
	switch {
	case !r.started:
		m.end(r, NotStarted)
	case r.done > 0 && r.done < r.Blocks:
		m.end(r, Short)
	default:
		m.end(r, Failed)
	}
}
