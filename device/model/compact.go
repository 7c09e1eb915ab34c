package model

import (
	"math"
	"slices"
)

// A write keeps all of its data for as long as any byte of it shows. Writes that each
// cover most of the last would thus hold hundreds of times what the media does.

// compactSlackBytes is how much may gather before that is looked into.
const compactSlackBytes = 8 << 20

// compactIfDue takes time by the number of extents, so it waits until the data has doubled.
func (m *media) compactIfDue() {
	if m.pool.dataBytes-m.cachedBytes > 2*m.compactedBytes+compactSlackBytes {
		m.compact()
		m.compactedBytes = m.pool.dataBytes - m.cachedBytes
	}
}

// compact replaces each write of which under half still shows by copies of those parts.
// A cached write stays whole, since any part of it may yet become durable.
func (m *media) compact() {
	shownBytes := make([]int, len(m.pool.writes))
	m.eachShownWrite(func(_ *extent, id writeID, shown span) { shownBytes[id] += int(shown.end - shown.start) })
	isSparse := make([]bool, len(m.pool.writes))
	for id, w := range m.pool.writes {
		isSparse[id] = 2*shownBytes[id] < len(w.data)
	}
	for _, id := range m.cache {
		isSparse[id] = false
	}
	// A copy may take the id of a write that is gone, but lies in an extent that has been passed.
	m.eachShownWrite(func(e *extent, id writeID, shown span) {
		if isSparse[id] {
			m.copyOut(e, id, shown)
		}
	})
}

// eachShownWrite visits each extent once for each write with data that is behind a view of it.
func (m *media) eachShownWrite(visit func(*extent, writeID, span)) {
	for c := (cursor{}); m.extents.at(c).start != math.MaxUint64; c = m.extents.next(c) {
		e := m.extents.at(c)
		behind := e.writes
		for v, id := range behind {
			if m.pool.writes[id].data != nil && !slices.Contains(behind[:v], id) {
				visit(e, id, span{e.start, m.extents.at(m.extents.next(c)).start})
			}
		}
	}
}

// copyOut gives an extent its own copy of its part of a write, as old as the original.
func (m *media) copyOut(e *extent, id writeID, shown span) {
	whole := m.pool.writes[id]
	partID, part := m.pool.take(hostData, int(shown.end-shown.start))
	part.serial, part.base = whole.serial, shown.start
	whole.show(shown.start, part.data)
	for v := range views {
		if e.writes[v] == id {
			m.pool.assign(e, v, partID)
		}
	}
	m.pool.release(partID)
}
