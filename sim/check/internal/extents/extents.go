// Package extents keeps a value for every block of a namespace. Neighbouring blocks that have
// always been treated alike form an extent and share one value, so the cost of a range of blocks
// depends on the number of extents in it and not on its length.
package extents

import (
	"iter"
	"math"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Span is the blocks from First up to, but not including, End.
type Span struct{ First, End trace.LBA }

// Everywhere spans any namespace.
var Everywhere = Span{0, math.MaxUint64}

// NewSpan returns a range of blocks, cut short where it would run past the last LBA.
func NewSpan(first trace.LBA, blocks trace.Blocks) Span {
	return Span{first, first + min(trace.LBA(blocks), math.MaxUint64-first)}
}

// Empty reports whether the span has no block.
func (s Span) Empty() bool { return s.First >= s.End }

// Blocks returns the number of blocks.
func (s Span) Blocks() trace.Blocks { return trace.Blocks(s.End - min(s.First, s.End)) }

// Overlaps reports whether two spans have a block in common.
func (s Span) Overlaps(other Span) bool { return max(s.First, other.First) < min(s.End, other.End) }

// pageEdges bounds what one insertion has to move.
const pageEdges = 128

// Map divides all LBAs into extents, each of which runs to the start of the next.
// It is a two-level tree that keeps its memory over a Reset.
type Map[T any] struct {
	// pages are in LBA order, and firsts holds the first edge of each.
	pages  [][]edge
	firsts []edge
	values []T
	// unused lists the values whose extents were merged away.
	unused []int
	assign func(to, from *T)
}

// edge is the start of an extent. It holds no pointer, so it is cheap to move.
type edge struct {
	first trace.LBA
	value int
}

// extend lengthens a slice by one, keeping what the new element held before a reset.
func extend[T any](s []T) []T { return slices.Grow(s, 1)[:len(s)+1] }

// Reset leaves one extent and returns its value, which the caller must overwrite.
// The map calls assign to make a deep copy of a value.
func (m *Map[T]) Reset(assign func(to, from *T)) *T {
	m.pages, m.values, m.unused, m.assign = extend(m.pages[:0]), extend(m.values[:0]), m.unused[:0], assign
	m.pages[0] = append(m.pages[0][:0], edge{})
	m.firsts = append(m.firsts[:0], edge{})
	return &m.values[0]
}

// CopyFrom resets the map, and copies the values of a span from another.
func (m *Map[T]) CopyFrom(source *Map[T], span Span) {
	m.Reset(source.assign)
	for extent, from := range source.Within(span) {
		for _, to := range m.Within(extent) {
			m.assign(to, from)
		}
	}
}

// Len returns the number of extents.
func (m *Map[T]) Len() int { return len(m.values) - len(m.unused) }

// Within yields the extents of a span in order, after splitting those that cross its ends.
func (m *Map[T]) Within(span Span) iter.Seq2[Span, *T] {
	return func(yield func(Span, *T) bool) {
		if span.Empty() {
			return
		}
		for page, i := m.divide(span.First); ; {
			this, nextPage, next := m.pages[page][i], page, i+1
			if next == len(m.pages[page]) {
				nextPage, next = page+1, 0
			}
			if nextPage == len(m.pages) || m.pages[nextPage][next].first > span.End {
				nextPage, next = m.split(page, i, span.End)
			}
			page, i = nextPage, next
			if end := m.pages[page][i].first; !yield(Span{this.first, end}, &m.values[this.value]) || end == span.End {
				return
			}
		}
	}
}

// Merge joins neighbouring extents whose values are equal.
func (m *Map[T]) Merge(equal func(a, b *T) bool) {
	var previous *T
	for i, page := range m.pages {
		m.pages[i] = page[:0]
		for _, e := range page {
			if value := &m.values[e.value]; previous != nil && equal(previous, value) {
				m.unused = append(m.unused, e.value)
			} else {
				m.pages[i], previous = append(m.pages[i], e), value
			}
		}
	}
	m.pages, m.firsts = slices.DeleteFunc(m.pages, func(page []edge) bool { return len(page) == 0 }), m.firsts[:0]
	for _, page := range m.pages {
		m.firsts = append(m.firsts, page[0])
	}
}

// divide makes an extent start at an LBA, and returns the place of its edge.
func (m *Map[T]) divide(at trace.LBA) (page, i int) {
	page = lastAtOrBefore(m.firsts, at)
	i = lastAtOrBefore(m.pages[page], at)
	if m.pages[page][i].first == at {
		return page, i
	}
	return m.split(page, i, at)
}

// split is divide, for an LBA that is known to lie inside an extent.
func (m *Map[T]) split(page, i int, at trace.LBA) (int, int) {
	if len(m.pages[page]) == pageEdges {
		m.halve(page)
		return m.divide(at)
	}
	value := len(m.values)
	if last := len(m.unused) - 1; last >= 0 {
		value, m.unused = m.unused[last], m.unused[:last]
	} else {
		m.values = extend(m.values)
	}
	m.assign(&m.values[value], &m.values[m.pages[page][i].value])
	edges := extend(m.pages[page])
	copy(edges[i+2:], edges[i+1:])
	edges[i+1] = edge{at, value}
	m.pages[page] = edges
	return page, i + 1
}

func (m *Map[T]) halve(page int) {
	m.pages = extend(m.pages)
	upper := append(m.pages[len(m.pages)-1][:0], m.pages[page][pageEdges/2:]...)
	copy(m.pages[page+2:], m.pages[page+1:])
	m.pages[page], m.pages[page+1] = m.pages[page][:pageEdges/2], upper
	m.firsts = slices.Insert(m.firsts, page+1, upper[0])
}

// lastAtOrBefore needs edges[0] to be at or before the LBA.
func lastAtOrBefore(edges []edge, at trace.LBA) int {
	i := 0
	for n := len(edges); n > 1; n -= n / 2 {
		// Arithmetic in place of a branch, which would be mispredicted half the time.
		var mask int
		if edges[i+n/2].first <= at {
			mask = -1
		}
		i += n / 2 & mask
	}
	return i
}
