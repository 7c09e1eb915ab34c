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

type reply struct {
	Result
	cause error
}

// Collect returns the oldest result not yet collected.
func (m *Mediator) Collect() (Result, bool) {
	result, _, ok := m.CollectWithCause()
	return result, ok
}

// CollectWithCause is [Mediator.Collect], and also says why the outcome is not OK. The cause is a *[CommandError],
// or wraps one of [ErrDeadline], [ErrOverBudget], [ErrRetired], [ErrReset] and [ErrStopped].
func (m *Mediator) CollectWithCause() (result Result, cause error, ok bool) {
	m.commitLock.Lock()
	defer m.commitLock.Unlock()
	oldest, ok := m.results.pop()
	return oldest.Result, oldest.cause, ok
}

// end releases all that a request holds and queues its result.
func (m *Mediator) end(r *request, outcome Outcome, cause error) {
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
	m.pending.remove(r)
	m.forget(r)
	m.results.push(reply{result, cause})
}

// abandon ends a request that will get no further command, with what is known of it.
func (m *Mediator) abandon(r *request, cause error) {
	switch {
	case !r.started:
		m.end(r, NotStarted, cause)
	case r.done > 0 && r.done < r.Blocks:
		m.end(r, Short, cause)
	default:
		m.end(r, Failed, cause)
	}
}
