package media

import (
	"iter"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// pageEdges bounds what one insertion has to move.
const pageEdges = 128

// extents divides all LBAs into extents, each of which runs to the start of the
// next. It is a two-level tree that only grows, and keeps its memory over a reset.
type extents struct {
	// pages are in LBA order, and firsts holds the first edge of each.
	pages  [][]edge
	firsts []edge
	blocks []block
}

// edge is the start of an extent. It holds no pointer, so it is cheap to move.
type edge struct {
	first trace.LBA
	block int
}

// extend lengthens a slice by one, keeping what the new element held before a reset.
func extend[T any](s []T) []T { return slices.Grow(s, 1)[:len(s)+1] }

// reset leaves one extent, with no versions, and returns it.
func (e *extents) reset() *block {
	e.pages, e.blocks = extend(e.pages[:0]), extend(e.blocks[:0])
	e.pages[0] = append(e.pages[0][:0], edge{})
	e.firsts = append(e.firsts[:0], edge{})
	b := &e.blocks[0]
	*b = block{current: b.current[:0], lost: b.lost[:0]}
	return b
}

// within yields the extents of a span in order, dividing those that cross its ends.
func (e *extents) within(span Span) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		if span.Empty() {
			return
		}
		for page, i := e.divide(span.First); ; {
			this, nextPage, next := e.pages[page][i].block, page, i+1
			if next == len(e.pages[page]) {
				nextPage, next = page+1, 0
			}
			if nextPage == len(e.pages) || e.pages[nextPage][next].first > span.End {
				nextPage, next = e.split(page, i, span.End)
			}
			if page, i = nextPage, next; !yield(&e.blocks[this]) || e.pages[page][i].first == span.End {
				return
			}
		}
	}
}

// divide makes an extent start at an LBA, and returns the place of its edge.
func (e *extents) divide(at trace.LBA) (page, i int) {
	page = lastAtOrBefore(e.firsts, at)
	i = lastAtOrBefore(e.pages[page], at)
	if e.pages[page][i].first == at {
		return page, i
	}
	return e.split(page, i, at)
}

// split is divide, for an LBA that is known to lie inside an extent.
func (e *extents) split(page, i int, at trace.LBA) (int, int) {
	if len(e.pages[page]) == pageEdges {
		e.halve(page)
		return e.divide(at)
	}
	e.blocks = extend(e.blocks)
	from, to := &e.blocks[e.pages[page][i].block], &e.blocks[len(e.blocks)-1]
	current, lost := append(to.current[:0], from.current...), append(to.lost[:0], from.lost...)
	*to = *from
	to.first, to.current, to.lost = at, current, lost
	edges := extend(e.pages[page])
	copy(edges[i+2:], edges[i+1:])
	edges[i+1] = edge{at, len(e.blocks) - 1}
	e.pages[page] = edges
	return page, i + 1
}

func (e *extents) halve(page int) {
	e.pages = extend(e.pages)
	upper := append(e.pages[len(e.pages)-1][:0], e.pages[page][pageEdges/2:]...)
	copy(e.pages[page+2:], e.pages[page+1:])
	e.pages[page], e.pages[page+1] = e.pages[page][:pageEdges/2], upper
	e.firsts = slices.Insert(e.firsts, page+1, upper[0])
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
