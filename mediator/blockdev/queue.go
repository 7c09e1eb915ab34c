package blockdev

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

const (
	// maxPieces is several times the greatest depth. With many more, drivers spend their budgets on lost races.
	maxPieces = 256
	// maxPiecesOfRequest keeps a huge request from filling the mediator ahead of small ones.
	maxPiecesOfRequest = 16
	// maxTries is how often a piece is submitted, if each time no driver gets any of it to the device.
	maxTries = 3
)

// queue takes requests through the mediator, piece by piece.
type queue struct {
	mediator              *mediator.Mediator
	spec                  *spec.Spec
	geometry              adapter.Geometry
	blockBytes, sizeBytes int64
	maxPieces             int
	distrustFUA           bool

	// waiting are the requests that could have another piece. They take turns.
	waiting requestList
	// live are all the pieces, in no order. Of them, ready are about to be submitted, and submitted are with the mediator.
	live, ready []*piece
	submitted   map[driver.RequestID]*piece
	// changes counts the live pieces that are not reads. While there are none, no piece excludes another.
	changes int
	spare   []*piece
	buffers buffers
	// finished are the requests whose Done is due.
	finished requestList

	lastID driver.RequestID
	// results counts those collected from the mediator.
	results uint64
	counts  *Counters
}

// add takes a request, which will come out in finished.
func (q *queue) add(r *Request) {
	if err := q.admit(r); err != nil {
		r.fail(err)
	}
	q.advance(r)
}

func (r *Request) canHavePiece() bool {
	return r.Err == nil && (r.next < r.end && r.pieces < maxPiecesOfRequest || r.needsFlush && r.pieces == 0)
}

// advance puts a request where it belongs now.
func (q *queue) advance(r *Request) {
	switch {
	case r.waiting:
	case r.canHavePiece():
		r.waiting = true
		q.waiting.push(r)
	case r.pieces == 0:
		q.counts.add(r)
		q.finished.push(r)
	}
}

// fill makes pieces while there is room for them.
func (q *queue) fill() {
	for q.waiting.first != nil && len(q.live) < q.maxPieces && q.buffers.hasRoom() {
		r := q.waiting.pop()
		if r.waiting = false; r.canHavePiece() {
			q.addPiece(r)
		}
		q.advance(r)
	}
}

func (q *queue) addPiece(r *Request) {
	if len(q.spare) == 0 {
		q.spare = append(q.spare, new(piece))
	}
	p := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	p.of, p.index = r, len(q.live)
	q.cut(p, r)
	r.pieces++

	if !p.onlyReads {
		q.changes++
	}
	for i := 0; q.changes > 0 && i < len(q.live); i++ {
		if p.excludes(q.live[i]) {
			p.blockers++
		}
	}
	if q.live = append(q.live, p); p.blockers == 0 {
		q.ready = append(q.ready, p)
	}
}

// submit gives the mediator all that it may have now, and returns how many pieces it took. If it
// refused one, others may have become ready or have ended, and the caller should go round again.
func (q *queue) submit(owner *mediator.Port) (taken int, refused bool) {
	q.fill()
	for len(q.ready) > taken {
		p := q.ready[taken]
		p.ID = q.lastID + 1
		err := q.mediator.Submit(p.Request, owner)
		if errors.Is(err, mediator.ErrNoDriver) {
			break // the fallback has just failed, and is about to be replaced
		}
		if err != nil {
			q.ready = slices.Delete(q.ready, 0, taken+1)
			q.end(p, err)
			return taken, true
		}
		q.lastID, q.submitted[p.ID] = p.ID, p
		p.tries++
		p.stall = stallCount{resultsBefore: q.results}
		taken++
	}
	q.ready = slices.Delete(q.ready, 0, taken)
	return taken, false
}

// collect takes the mediator's results.
func (q *queue) collect() {
	for result, cause, ok := q.mediator.CollectWithCause(); ok; result, cause, ok = q.mediator.CollectWithCause() {
		p := q.submitted[result.Request]
		delete(q.submitted, p.ID)
		p.ID = 0
		q.results++
		q.settle(p, result, cause)
	}
}

func (q *queue) settle(p *piece, result mediator.Result, cause error) {
	switch {
	case result.Withheld && p.buffer[0] != nil:
		q.buffers.withhold(p.buffer[0])
		p.buffer[0] = nil
		q.end(p, errors.Join(cause, errors.New("the device did not give back its buffer")))
	case result.Outcome == mediator.NotStarted && p.tries < maxTries && !errors.Is(cause, mediator.ErrStopped):
		q.ready = append(q.ready, p)
	case result.Outcome != mediator.OK:
		q.end(p, withErrno(cause))
	case p.Op == driver.Read && p.partial:
		p.becomeWrite(q.blockBytes)
		p.tries, q.ready = 0, append(q.ready, p)
	case p.Op == driver.Read:
		copy(p.clientBytes(), p.ownBytes(q.blockBytes))
		fallthrough
	default:
		q.end(p, nil)
	}
}

// withErrno lets a client tell a full device from a broken one.
func withErrno(cause error) error {
	if failed, ok := errors.AsType[*mediator.CommandError](cause); ok && failed.Status == nvme.StatusCapacityExceeded {
		return fmt.Errorf("%w: %w", cause, syscall.ENOSPC)
	}
	return cause
}

// end is for a piece that the mediator does not have, and that nothing blocks.
func (q *queue) end(p *piece, err error) {
	last := q.live[len(q.live)-1]
	q.live[p.index], last.index = last, p.index
	q.live = q.live[:len(q.live)-1]
	for i := 0; q.changes > 0 && i < len(q.live); i++ {
		if other := q.live[i]; p.excludes(other) {
			if other.blockers--; other.blockers == 0 {
				q.ready = append(q.ready, other)
			}
		}
	}
	if !p.onlyReads {
		q.changes--
	}
	if p.buffer[0] != nil {
		q.buffers.give(p.buffer[0])
	}

	r := p.of
	*p = piece{}
	q.spare = append(q.spare, p)
	if r.pieces--; err != nil {
		r.fail(err)
	}
	q.advance(r)
}
