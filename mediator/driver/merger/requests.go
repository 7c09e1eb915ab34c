package merger

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

type state uint8

const (
	ready     state = iota // waits for a slot
	queued                 // waits for an older request on the same blocks
	blocked                // waits for a command on its blocks, which may be another driver's
	lingering              // could go, but waits for company
	observing              // waits for its observation
	observed               // waits for those of the other members
	proposed               // waits for the verdict
	running                // waits for its command to end
	states
)

type request struct {
	driver.Dispatch
	state state
	done  nvme.Blocks
	// command is the one that it is a member of, from observing to running.
	command *command

	// older and newer are the next in the order of dispatch.
	older, newer *request
	// before and after are pending requests of the same operation that end where it starts, and start where it ends.
	before, after *request
	hadNeighbour  bool
	// elders counts the older requests that conflict with it, and juniors the younger.
	elders, juniors int

	// These are the count of news when it came to need its next command, and when it was last observed.
	readyAt, askedAt uint64
	// seen is the last observation that let it go ahead. Only that tells where its buffer lies in a page.
	seen  sighting
	pages []nvme.IOVA
	// setbacks weighs the refusals of its next command, and wasPutBack says that an observation for it went unused.
	setbacks   int
	wasPutBack bool
}

// next returns the kind of command that the request needs now.
func (r *request) next() driver.Op {
	if r.done == r.Blocks {
		return driver.Flush
	}
	return r.Op
}

func (r *request) end() nvme.LBA { return r.LBA + nvme.LBA(r.Blocks) }

func (r *request) overlaps(other *request) bool { return r.LBA < other.end() && other.LBA < r.end() }

func (r *request) conflicts(other *request) bool {
	return r.overlaps(other) && (r.Op != driver.Read || other.Op != driver.Read)
}

// sighting is what the driver keeps of an observation, besides the pages.
type sighting struct {
	token       driver.Token
	freeSlots   driver.SlotSet
	done        nvme.Blocks
	offsetBytes int
	allFUA      bool
}

// keep takes room for the most pages at once. Buffers that each grow a little, for as long as the driver lives, look like a leak.
func (r *request) keep(o *driver.Observation, hello *driver.Hello) {
	if cap(r.pages) < len(o.Pages) {
		r.pages = make([]nvme.IOVA, 0, 1+int(hello.MaxTransfer)*hello.BlockBytes/nvme.PageBytes)
	}
	r.seen = sighting{o.Token, o.FreeSlots, o.Done, o.OffsetBytes, o.AllFUA}
	r.pages = append(r.pages[:0], o.Pages...)
}

// requests are those that the driver owns. Of two that conflict the older goes first, so that
// a stream of reads cannot starve a write, and neither makes the other's token stale.
type requests struct {
	oldest, newest *request
	count          [states]int
	// inStreams counts those that have had a neighbour.
	inStreams int
	// recent spares most searches. It has the latest pending request with each remainder of its id, or nil.
	recent [recentRequests]*request
	// spare is a list of ended ones, to be used again.
	spare *request
}

const recentRequests = 256

// add returns a request that is ready.
func (q *requests) add(e *driver.Dispatch) *request {
	r := q.spare
	if r == nil {
		r = new(request)
	}
	q.spare = r.newer
	*r = request{Dispatch: *e, older: q.newest, pages: r.pages}
	q.meetAll(r)
	if q.newest != nil {
		q.newest.newer = r
	} else {
		q.oldest = r
	}
	q.newest = r
	q.recent[r.Request%recentRequests] = r
	q.count[ready]++
	return r
}

func (q *requests) meetAll(r *request) {
	start, end := r.LBA, r.end()
	for older := q.oldest; older != nil; older = older.newer {
		if older.LBA <= end && start <= older.end() {
			q.meet(older, r)
		}
	}
}

// meet takes two requests that overlap or are adjacent.
func (q *requests) meet(older, r *request) {
	switch {
	case older.next() == driver.Flush:
	case r.conflicts(older):
		r.elders++
		older.juniors++
	case older.Op != r.Op:
	case older.end() == r.LBA && older.after == nil && r.before == nil:
		q.link(older, r)
	case older.LBA == r.end() && older.before == nil && r.after == nil:
		q.link(r, older)
	}
}

func (q *requests) link(a, b *request) {
	a.after, b.before = b, a
	for _, r := range [...]*request{a, b} {
		if !r.hadNeighbour {
			r.hadNeighbour = true
			q.inStreams++
		}
	}
}

// find returns nil for a request that has ended: answers may outlive it.
func (q *requests) find(id driver.RequestID) *request {
	if r := q.recent[id%recentRequests]; r != nil && r.Request == id {
		return r
	}
	for r := q.oldest; r != nil; r = r.newer {
		if r.Request == id {
			return r
		}
	}
	return nil
}

// oldestReady takes the request to search from. There must be such a one.
func (q *requests) oldestReady(r *request) *request {
	if q.count[ready] == 1 && q.newest.state == ready {
		return q.newest
	}
	for r.state != ready {
		r = r.newer
	}
	return r
}

// advance notes how many blocks are done. With the last, the request is nobody's neighbour and in nobody's way.
func (q *requests) advance(r *request, done nvme.Blocks) {
	if done <= r.done {
		return
	}
	if r.done = done; done < r.Blocks {
		return
	}
	if r.before != nil {
		r.before.after, r.before = nil, nil
	}
	if r.after != nil {
		r.after.before, r.after = nil, nil
	}
	if r.elders+r.juniors > 0 {
		q.endConflicts(r)
	}
}

func (q *requests) endConflicts(r *request) {
	isOlder := true
	for other := q.oldest; other != nil; other = other.newer {
		switch {
		case other == r:
			isOlder = false
		case other.next() == driver.Flush || !r.conflicts(other):
		case isOlder:
			other.juniors--
		default:
			if other.elders--; other.elders == 0 && other.state == queued {
				q.enter(other, ready)
			}
		}
	}
	r.elders, r.juniors = 0, 0
}

func (q *requests) remove(r *request) {
	q.advance(r, r.Blocks)
	q.count[r.state]--
	if r.hadNeighbour {
		q.inStreams--
	}
	if q.recent[r.Request%recentRequests] == r {
		q.recent[r.Request%recentRequests] = nil
	}
	if r.older != nil {
		r.older.newer = r.newer
	} else {
		q.oldest = r.newer
	}
	if r.newer != nil {
		r.newer.older = r.older
	} else {
		q.newest = r.older
	}
	r.newer, q.spare = q.spare, r
}

// unblock notes that a command of ended may be over. Nil stands for any request.
func (q *requests) unblock(ended *request) {
	for r := q.oldest; r != nil && q.count[blocked] > 0; r = r.newer {
		if r.state == blocked && (ended == nil || ended == r || ended.overlaps(r)) {
			q.enter(r, ready)
		}
	}
}

func (q *requests) enter(r *request, next state) {
	q.count[r.state]--
	q.count[next]++
	r.state = next
}

func (q *requests) enterAll(from, next state) {
	for r := q.oldest; q.count[from] > 0; r = r.newer {
		if r.state == from {
			q.enter(r, next)
		}
	}
}
