package blockdev

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// admit works out what a request has to do, or refuses it.
func (q *queue) admit(r *Request) error {
	length := r.length()
	switch {
	case r.Op < driver.Read || r.Op > driver.Discard:
		return fmt.Errorf("operation %d is unknown", r.Op)
	case r.Op == driver.Flush:
		r.needsFlush = true
		return q.require(driver.Flush, false)
	case r.Offset < 0 || length < 0:
		return errors.New("its offset or length is negative")
	case length > q.sizeBytes-r.Offset && (r.Op == driver.Write || r.Op == driver.WriteZeroes):
		return fmt.Errorf("it runs past the end at %d: %w", q.sizeBytes, syscall.ENOSPC)
	case length > q.sizeBytes-r.Offset:
		return fmt.Errorf("it runs past the end at %d", q.sizeBytes)
	}

	r.next, r.end = r.Offset, r.Offset+length
	switch r.Op {
	case driver.Read:
		return q.require(driver.Read, false)
	case driver.Discard:
		return q.admitDiscard(r)
	}
	return q.admitWrite(r)
}

func (q *queue) admitWrite(r *Request) error {
	op := q.commandFor(r.Op)
	// Without FUA, each durable piece would need a flush of its own.
	r.needsFlush = r.Durable && q.distrustFUA && r.length() > q.limitBytes(op) && q.defines(driver.Flush, false)
	if r.next%q.blockBytes != 0 || r.end%q.blockBytes != 0 {
		if err := errors.Join(q.require(driver.Read, false), q.require(driver.Write, r.hasDurablePieces())); err != nil {
			return err
		}
	}
	return q.require(op, r.hasDurablePieces())
}

func (r *Request) hasDurablePieces() bool { return r.Durable && !r.needsFlush }

func (q *queue) admitDiscard(r *Request) error {
	if q.geometry.MaxDiscard == 0 {
		return fmt.Errorf("the controller has no discard: %w", errors.ErrUnsupported)
	}
	r.next = q.roundUp(r.next)
	r.end = max(r.next, q.roundDown(r.end))
	// A discard has no FUA.
	if r.needsFlush = r.Durable; r.needsFlush {
		if err := q.require(driver.Flush, false); err != nil {
			return err
		}
	}
	return q.require(driver.Discard, false)
}

// require keeps from the mediator a request that would stop it, so that one client cannot end the service of all.
func (q *queue) require(op driver.Op, durable bool) error {
	if !q.defines(op, durable) {
		return fmt.Errorf("the specification does not define a %v (durable: %t): %w", op, durable, errors.ErrUnsupported)
	}
	return nil
}

var specOperations = [...]spec.Operation{
	driver.Read: spec.Read, driver.Write: spec.Write, driver.Flush: spec.Flush, driver.WriteZeroes: spec.WriteZeroes, driver.Discard: spec.Discard,
}

func (q *queue) defines(op driver.Op, durable bool) bool {
	return q.spec.Defines(specOperations[op], durable)
}

func (r *Request) length() int64 {
	if r.Op.MovesData() {
		return int64(len(r.Data))
	}
	return r.Length
}

// fail keeps the request's first error.
func (r *Request) fail(cause error) {
	switch {
	case r.Err != nil:
	case r.Op == driver.Flush:
		r.Err = fmt.Errorf("blockdev: flush: %w", cause)
	default:
		r.Err = fmt.Errorf("blockdev: %v of %d bytes at %d: %w", r.Op, r.length(), r.Offset, cause)
	}
}
