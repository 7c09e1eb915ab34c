package blockdev

import (
	"sync"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Request is the asynchronous form of a call, for [Device.Start].
type Request struct {
	Op driver.Op
	// Offset is in bytes, and need not be aligned. Length is that of a discard or write-zeroes. A flush has neither.
	Offset, Length int64
	// Data is what a write brings, or the room for a read's answer. It belongs to the Device until Done.
	Data []byte
	// Durable asks that a change survive a power cut once it is done.
	Durable bool
	// Done is called once, on a goroutine of the Device that holds no lock. It may call Start, but must
	// not block or wait for the Device. From then on the Request may be used again.
	Done func(*Request)
	// Err is set before Done. It wraps ENOSPC if the device or the log has no room.
	Err error

	progress
}

// progress is how far the queue has got with a request.
type progress struct {
	// The bytes from next to end have no piece yet.
	next, end int64
	// needsFlush says that a flush follows all the other pieces.
	needsFlush bool
	pieces     int
	waiting    bool
	// link is the next in the one list that the request is on.
	link *Request
}

// Start queues requests and returns at once. They may be done in any order. Those of one call tend to share a
// sync of the log. The caller bounds how many it has outstanding.
func (d *Device) Start(requests ...*Request) { d.enqueue(false, requests...) }

func (d *Device) enqueue(evenIfClosing bool, requests ...*Request) {
	d.inboxLock.Lock()
	refused := d.closing && !evenIfClosing
	for _, r := range requests {
		if refused {
			r.Err = ErrClosed
			go r.Done(r)
			continue
		}
		r.Err, r.progress = nil, progress{}
		d.unreplied.Add(1)
		d.inbox.push(r)
	}
	d.inboxLock.Unlock()
	d.serving.Load().nudge()
	if d.watcher.parked.Load() {
		d.watcher.nudge()
	}
}

// call is a request that a goroutine waits for.
type call struct {
	Request
	done   chan struct{}
	signal func(*Request)
}

var calls = sync.Pool{New: func() any {
	c := &call{done: make(chan struct{}, 1)}
	c.signal = func(*Request) { c.done <- struct{}{} }
	return c
}}

func newCall(r Request) *call {
	c := calls.Get().(*call)
	c.Request = r
	c.Done = c.signal
	return c
}

func (c *call) wait() error {
	<-c.done
	err := c.Err
	c.Request = Request{}
	calls.Put(c)
	return err
}

func (d *Device) do(r Request) error {
	d.callers.Add(1)
	defer d.callers.Add(-1)
	c := newCall(r)
	d.Start(&c.Request)
	return c.wait()
}

// requestList is a queue that is linked through its requests. The zero list is empty.
type requestList struct{ first, last *Request }

func (l *requestList) push(r *Request) {
	if l.first == nil {
		l.first = r
	} else {
		l.last.link = r
	}
	l.last = r
}

// pop returns nil if the list is empty.
func (l *requestList) pop() *Request {
	r := l.first
	if r != nil {
		if l.first, r.link = r.link, nil; l.first == nil {
			l.last = nil
		}
	}
	return r
}

// take empties the list into the one that it returns.
func (l *requestList) take() (all requestList) {
	all, *l = *l, requestList{}
	return all
}
