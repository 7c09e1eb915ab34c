package nbd

import (
	"math/bits"
	"sync"
)

// These bound what one client has in flight. At either limit, its next request stays in the socket.
const (
	maxCalls = 256
	// maxHeldBytes has room for the longest request beside a full batch.
	maxHeldBytes = MaxPayloadBytes + 2*maxBatchBytes
)

// callPool holds one client's calls and buffers. A call goes from the reader (take) to the
// export, then to the writer (finish, exchange), and back to the pool.
type callPool struct {
	lock sync.Mutex
	// The reader waits for room and, at its end, for the export. The writer waits for replies.
	readerMayGo, writerMayGo sync.Cond

	idle, finished []*Call
	// taken counts the calls that are not idle, and unfinished those of them that the writer is yet to get.
	taken, unfinished int
	// spare[n] has buffers of 1<<n bytes. They are not carved from one ring, where a slow request would hold up all behind it.
	spare                  [bits.UintSize][][]byte
	takenBytes, spareBytes int

	isStopped, isDrained bool
}

func newCallPool() *callPool {
	p := new(callPool)
	p.readerMayGo.L, p.writerMayGo.L = &p.lock, &p.lock
	return p
}

// take returns a call with a buffer of that length, or nil after stop. It calls beforeWaiting if there is no room yet.
func (p *callPool) take(dataBytes int, beforeWaiting func()) *Call {
	class, bufferBytes := sizeClass(dataBytes)
	mustWait := func() bool { return !p.isStopped && (p.taken == maxCalls || p.takenBytes+bufferBytes > maxHeldBytes) }
	p.lock.Lock()
	defer p.lock.Unlock()
	if mustWait() {
		p.lock.Unlock()
		beforeWaiting()
		p.lock.Lock()
	}
	for mustWait() {
		p.readerMayGo.Wait()
	}
	if p.isStopped {
		return nil
	}
	call, found := pop(&p.idle)
	if !found {
		call = &Call{pool: p}
	}
	if dataBytes > 0 {
		call.Data = p.takeBuffer(class)[:dataBytes]
	}
	p.taken++
	p.unfinished++
	return call
}

// sizeClass rounds a length up to a power of two.
func sizeClass(dataBytes int) (class, bufferBytes int) {
	if dataBytes == 0 {
		return 0, 0
	}
	class = bits.Len(uint(dataBytes - 1))
	return class, 1 << class
}

func (p *callPool) takeBuffer(class int) []byte {
	p.takenBytes += 1 << class
	if buffer, found := pop(&p.spare[class]); found {
		p.spareBytes -= len(buffer)
		return buffer
	}
	// Spare buffers of other sizes count against the bound too.
	for other := 0; p.takenBytes+p.spareBytes > maxHeldBytes; {
		if buffer, found := pop(&p.spare[other]); found {
			p.spareBytes -= len(buffer)
		} else {
			other++
		}
	}
	return make([]byte, 1<<class)
}

func pop[T any](stack *[]T) (top T, found bool) {
	last := len(*stack) - 1
	if last < 0 {
		return top, false
	}
	top, (*stack)[last], *stack = (*stack)[last], top, (*stack)[:last]
	return top, true
}

// finish queues calls for the writer.
func (p *callPool) finish(calls ...*Call) {
	p.lock.Lock()
	p.finished = append(p.finished, calls...)
	if p.unfinished -= len(calls); p.unfinished == 0 {
		p.readerMayGo.Signal()
	}
	p.lock.Unlock()
	p.writerMayGo.Signal()
}

// abandon takes back a call that gets no reply.
func (p *callPool) abandon(call *Call) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.unfinished--
	p.putAway(call)
}

// exchange takes back the calls that were answered, and waits for more to answer. It returns none after drain.
func (p *callPool) exchange(answered []*Call) []*Call {
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, call := range answered {
		p.putAway(call)
	}
	p.readerMayGo.Signal()
	for len(p.finished) == 0 && !p.isDrained {
		p.writerMayGo.Wait()
	}
	ready := p.finished
	p.finished = answered[:0]
	return ready
}

func (p *callPool) putAway(call *Call) {
	if class, bufferBytes := sizeClass(len(call.Data)); bufferBytes > 0 {
		p.spare[class] = append(p.spare[class], call.Data[:bufferBytes])
		p.takenBytes, p.spareBytes = p.takenBytes-bufferBytes, p.spareBytes+bufferBytes
	}
	call.Request = Request{}
	p.idle = append(p.idle, call)
	p.taken--
}

// stop makes take return nil.
func (p *callPool) stop() {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.isStopped = true
	p.readerMayGo.Signal()
}

// drain waits until the export has finished every call, and lets the writer end once it has sent them.
func (p *callPool) drain() {
	p.lock.Lock()
	defer p.lock.Unlock()
	for p.unfinished > 0 {
		p.readerMayGo.Wait()
	}
	p.isDrained = true
	p.writerMayGo.Signal()
}
