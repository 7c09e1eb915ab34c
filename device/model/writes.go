package model

import (
	"math/bits"
	"slices"
)

// content is what a write puts in the bytes that it covers.
type content uint8

const (
	zeros content = iota
	ones
	hostData
	// patterns is host data of which only the first patternBytes of each block are kept.
	patterns
	unreadable
)

// moment orders submissions and completions. The first is 1.
type moment uint64

// writeID indexes a writePool. 0 is the blank media, older than every write.
type writeID int32

// write is one change to the media. Its data is copied in once, and extents
// refer to it until nothing can show it any more.
type write struct {
	// serial orders writes by execution.
	serial  uint64
	content content
	// data stands for dataBytes of the media, from the offset base on. Only those within spans count.
	data      []byte
	dataBytes int
	base      offset
	spans     []span
	// endedAt is when its command completed or was abandoned, or 0.
	endedAt    moment
	references int
}

// receipt names a write even after its writeID has gone to another.
type receipt struct {
	id     writeID
	serial uint64
}

// writePool recycles writes and their data.
type writePool struct {
	// Those between len and cap are kept for reuse.
	writes []*write
	free   []writeID
	// buffers[n] holds spare buffers of 2^n bytes.
	buffers [32][][]byte
	serial  uint64
	// dataBytes is the sum of that of the writes in use.
	dataBytes  int
	blockBytes int
}

const (
	// maxSpareBytes bounds the buffers that a renewed pool keeps, the smallest first.
	maxSpareBytes = 16 << 20
	// A buffer over maxRecycledBytes is made to measure, and used once.
	maxRecycledBytes = 4 << 20
)

func (p *writePool) renew(blockBytes int) {
	if p.writes == nil {
		p.writes = []*write{{}}
	}
	for id := writeID(len(p.writes) - 1); id > 0; id-- {
		p.dropData(p.writes[id])
	}
	p.writes, p.free, p.serial, p.blockBytes = p.writes[:1], p.free[:0], 0, blockBytes
	roomBytes := maxSpareBytes
	for class, buffers := range &p.buffers {
		if room := roomBytes >> class; len(buffers) > room {
			p.buffers[class] = append([][]byte(nil), buffers[:room]...)
		}
		roomBytes -= len(p.buffers[class]) << class
	}
}

// take returns a write with no spans, which the caller holds one reference to.
// Its data is stale, for the caller to overwrite.
func (p *writePool) take(content content, dataBytes int) (writeID, *write) {
	if len(p.free) == 0 {
		p.free = append(p.free, writeID(len(p.writes)))
		p.writes = slices.Grow(p.writes, 1)[:len(p.writes)+1]
	}
	id := pop(&p.free)
	if p.writes[id] == nil {
		p.writes[id] = new(write)
	}
	w := p.writes[id]
	p.serial++
	w.serial, w.content, w.spans, w.endedAt, w.references = p.serial, content, w.spans[:0], 0, 1
	w.dataBytes, p.dataBytes = dataBytes, p.dataBytes+dataBytes
	if keptBytes := p.keptBytes(w, dataBytes); keptBytes > maxRecycledBytes {
		w.data = make([]byte, keptBytes)
	} else if keptBytes > 0 {
		class := sizeClass(keptBytes)
		if len(p.buffers[class]) == 0 {
			p.buffers[class] = append(p.buffers[class], make([]byte, 1<<class))
		}
		w.data = pop(&p.buffers[class])[:keptBytes]
	}
	return id, w
}

// keptBytes is how much of a write's data stands for so many bytes of whole blocks.
func (p *writePool) keptBytes(w *write, dataBytes int) int {
	if w.content == patterns {
		return dataBytes / p.blockBytes * patternBytes
	}
	return dataBytes
}

func (p *writePool) retain(id writeID) {
	if id != 0 {
		p.writes[id].references++
	}
}

func (p *writePool) release(id writeID) {
	if id == 0 {
		return
	}
	if p.writes[id].references--; p.writes[id].references == 0 {
		p.dropData(p.writes[id])
		p.free = append(p.free, id)
	}
}

// assign points one view of an extent at another write.
func (p *writePool) assign(e *extent, v view, id writeID) {
	p.retain(id)
	p.release(e.writes[v])
	e.writes[v] = id
}

func (p *writePool) dropData(w *write) {
	if w.data != nil && len(w.data) <= maxRecycledBytes {
		class := sizeClass(len(w.data))
		p.buffers[class] = append(p.buffers[class], w.data)
	}
	p.dataBytes, w.data, w.dataBytes = p.dataBytes-w.dataBytes, nil, 0
}

func sizeClass(sizeBytes int) int { return bits.Len(uint(sizeBytes - 1)) }

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}

// cover adds a span to the write, joined to the last if they touch.
func (w *write) cover(s span) {
	if last := len(w.spans) - 1; last >= 0 && w.spans[last].end == s.start {
		w.spans[last].end = s.end
	} else if s.start < s.end {
		w.spans = append(w.spans, s)
	}
}

// show fills into with a write's bytes from an offset on.
func (p *writePool) show(w *write, from offset, into []byte) {
	switch w.content {
	case hostData:
		copy(into, w.data[from-w.base:])
	case patterns:
		at := int(from - w.base)
		for data, first := w.data[p.keptBytes(w, at):], at%p.blockBytes; len(into) > 0; data, first = data[patternBytes:], 0 {
			length := min(len(into), p.blockBytes-first)
			repeat(into[:length], data[:patternBytes], first%patternBytes)
			into = into[length:]
		}
	case ones:
		repeat(into, []byte{0xff}, 0)
	default:
		clear(into)
	}
}
