package payload

import (
	"bytes"
	"math/bits"

	"github.com/doorbell/doorbell/device"
)

// canary fills what the device must not write, and what it has yet to.
var canary = bytes.Repeat([]byte{0xa5}, device.PageBytes)

// maxSegments bounds the mappings of a scattered buffer.
const maxSegments = 32

// Buffer is whole pages with the data somewhere inside, and canaries around it.
type Buffer struct {
	// memory is what was allocated, and pages the start of it that is in use.
	memory, pages []byte
	Data          []byte
	OffsetBytes   int
	// Segments are the pages, in the parts that are mapped one by one.
	Segments [][]byte
}

// Pages returns all of the buffer's memory.
func (b *Buffer) Pages() []byte { return b.pages }

// Split makes a segment of so many pages, once or for as long as there are more than that, and one of the rest.
func (b *Buffer) Split(pages int, repeat bool) {
	rest, segmentBytes := b.pages, pages*device.PageBytes
	for b.Segments = b.Segments[:0]; len(rest) > segmentBytes && (repeat || len(b.Segments) == 0); rest = rest[segmentBytes:] {
		b.Segments = append(b.Segments, rest[:segmentBytes])
	}
	b.Segments = append(b.Segments, rest)
}

// Blank fills the data with canaries too, so that nothing left over can pass for a read's result.
func (b *Buffer) Blank() { fill(b.Data) }

// IsBlank reports whether the data is as Blank left it.
func (b *Buffer) IsBlank() bool { return isCanary(b.Data) }

// CanariesAreWhole reports whether the bytes around the data are unchanged.
func (b *Buffer) CanariesAreWhole() bool { return isCanary(b.before()) && isCanary(b.after()) }

func (b *Buffer) before() []byte { return b.pages[:b.OffsetBytes] }
func (b *Buffer) after() []byte  { return b.pages[b.OffsetBytes+len(b.Data):] }

func fill(memory []byte) {
	for len(memory) > 0 {
		memory = memory[copy(memory, canary):]
	}
}

func isCanary(memory []byte) bool { return bytes.Count(memory, canary[:1]) == len(memory) }

// Pool keeps buffers for reuse, by size rounded up to a power of two.
type Pool struct {
	free                 [32][]*Buffer
	freeBytes, lentBytes int
}

// LentBytes is the memory of the buffers that have not been put back.
func (p *Pool) LentBytes() int { return p.lentBytes }

const (
	// maxPoolBytes bounds the free buffers, so that the few runs with huge ones do not weigh on all the others.
	maxPoolBytes = 24 << 20
	// A buffer of over maxRoundedPages is not rounded up, and has no page to spare.
	maxRoundedPages = 256
)

// Get returns a buffer whose canaries are set, and whose data is anything.
func (p *Pool) Get(offsetBytes, dataBytes int, scatter bool) *Buffer {
	pages := (offsetBytes + dataBytes + device.PageBytes - 1) / device.PageBytes
	b := p.take(pages)
	p.lentBytes += cap(b.pages)
	// Some have a page to spare, which the device must not be given.
	spareBytes := 0
	if scatter && cap(b.pages) > pages*device.PageBytes {
		spareBytes = device.PageBytes
	}
	b.pages = b.pages[:pages*device.PageBytes+spareBytes]
	b.Data, b.OffsetBytes = b.pages[offsetBytes:][:dataBytes], offsetBytes
	fill(b.before())
	fill(b.after())

	segmentBytes := len(b.pages)
	if scatter {
		segmentBytes = (pages + maxSegments - 1) / maxSegments * device.PageBytes
	}
	b.Segments = b.Segments[:0]
	start := 0
	for ; start+segmentBytes < len(b.pages)-spareBytes; start += segmentBytes {
		b.Segments = append(b.Segments, b.pages[start:start+segmentBytes])
	}
	b.Segments = append(b.Segments, b.pages[start:])
	return b
}

func (p *Pool) take(pages int) *Buffer {
	class := bits.Len(uint(pages - 1))
	if pages <= maxRoundedPages {
		pages = 1 << class
	}
	sizeBytes := pages * device.PageBytes
	for free := &p.free[class]; len(*free) > 0; {
		last := len(*free) - 1
		b := (*free)[last]
		(*free)[last], *free = nil, (*free)[:last]
		if p.freeBytes -= len(b.memory); len(b.memory) >= sizeBytes {
			b.pages = b.memory[:sizeBytes:sizeBytes]
			return b
		}
	}
	memory := device.NewPages(pages)
	return &Buffer{memory: memory, pages: memory}
}

// Put takes back a buffer that the device can no longer reach.
func (p *Pool) Put(b *Buffer) {
	p.lentBytes -= cap(b.pages)
	if p.freeBytes+len(b.memory) > maxPoolBytes {
		return
	}
	class := bits.Len(uint(len(b.memory)/device.PageBytes - 1))
	p.free[class] = append(p.free[class], b)
	p.freeBytes += len(b.memory)
}

// maxArenaPages bounds what an Arena keeps.
const maxArenaPages = 1024

// Arena hands out the pages that a run's mediators start with, and takes them all back for the next run.
// They would otherwise be half of all that a short run allocates. The zero Arena is ready to use.
type Arena struct {
	memory []byte
	// usedBytes counts what has been asked for since the last Reset, which may be more than there is.
	usedBytes int
}

// NewPages is like [device.NewPages].
func (a *Arena) NewPages(count int) []byte {
	start := a.usedBytes
	if a.usedBytes += count * device.PageBytes; a.usedBytes > len(a.memory) {
		return device.NewPages(count)
	}
	pages := a.memory[start:a.usedBytes:a.usedBytes]
	clear(pages)
	return pages
}

// Reset takes back all the pages, which nothing may use any more. It makes room for as many again.
func (a *Arena) Reset() {
	if pages := min(a.usedBytes/device.PageBytes, maxArenaPages); pages*device.PageBytes > len(a.memory) {
		a.memory = device.NewPages(pages)
	}
	a.usedBytes = 0
}
