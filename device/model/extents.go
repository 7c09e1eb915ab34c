package model

import (
	"math"
	"math/bits"
	"slices"
)

// leafExtents bounds what one insertion has to move.
const leafExtents = 64

// offset is a byte's place on the media.
type offset uint64

// span is the bytes from start up to end.
type span struct{ start, end offset }

// view is one of the three states that the media keeps of every byte.
type view int

const (
	// latest is what a read returns.
	latest view = iota
	// previous is what a read returned before the latest change.
	previous
	// durable is what a read would return after a power cut that loses the cache.
	durable
	views
)

// extent is a run of bytes, up to the next extent's start, with one write
// behind each view.
type extent struct {
	start  offset
	writes [views]writeID
}

// extentMap covers all offsets with extents, in order. Its size depends on how
// many edges commands have had, not on how many blocks lay between them.
type extentMap struct {
	// leaves are never empty. Those between len and cap are kept for reuse.
	leaves [][]extent
	// starts holds each leaf's first offset, close together for searching.
	starts []offset
}

// cursor is the place of one extent. A split may move it.
type cursor struct{ leaf, index int }

func (m *extentMap) clear() {
	m.leaves, m.starts = m.leaves[:0], m.starts[:0]
	m.insertLeaf(0, []extent{{start: 0}, {start: math.MaxUint64}})
}

func (m *extentMap) insertLeaf(at int, extents []extent) {
	var leaf []extent
	if n := len(m.leaves); n < cap(m.leaves) {
		leaf = m.leaves[:n+1][n][:0]
	}
	leaf = append(slices.Grow(leaf, leafExtents), extents...)
	m.leaves = slices.Insert(m.leaves, at, leaf)
	m.starts = slices.Insert(m.starts, at, leaf[0].start)
}

func (m *extentMap) at(c cursor) *extent { return &m.leaves[c.leaf][c.index] }

// next needs no end: the last extent starts past every offset in use.
func (m *extentMap) next(c cursor) cursor {
	if c.index+1 == len(m.leaves[c.leaf]) {
		return cursor{c.leaf + 1, 0}
	}
	return cursor{c.leaf, c.index + 1}
}

// find returns the extent that holds an offset.
func (m *extentMap) find(at offset) cursor {
	leaf, exact := slices.BinarySearch(m.starts, at)
	if exact {
		return cursor{leaf, 0}
	}
	extents, index := m.leaves[leaf-1], 0
	for n := len(extents); n > 1; n -= n / 2 {
		// Arithmetic in place of a branch, which would be mispredicted half the time.
		_, isPast := bits.Sub64(uint64(at), uint64(extents[index+n/2].start), 0)
		index += n / 2 & int(isPast-1)
	}
	return cursor{leaf - 1, index}
}

// split makes an extent start at the offset, and reports whether that one is new.
func (m *extentMap) split(at offset) (c cursor, added bool) {
	c = m.find(at)
	if m.at(c).start == at {
		return c, false
	}
	if full := m.leaves[c.leaf]; len(full) == leafExtents {
		m.leaves[c.leaf] = full[:leafExtents/2]
		m.insertLeaf(c.leaf+1, full[leafExtents/2:])
		c = m.find(at)
	}
	second := extent{start: at, writes: m.at(c).writes}
	c.index++
	m.leaves[c.leaf] = slices.Insert(m.leaves[c.leaf], c.index, second)
	return c, true
}
