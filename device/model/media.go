package model

import (
	"math"
	"slices"
)

// A cache that reaches either bound makes its oldest writes durable.
const (
	maxCachedWrites = 4096
	maxCachedBytes  = 64 << 20
)

// everything is a moment that covers even writes whose commands have not ended.
const everything moment = math.MaxUint64

// media is the namespace's contents, behind a volatile cache.
type media struct {
	extents extentMap
	pool    writePool
	// cache holds the writes that are not durable, in order of execution.
	cache       []writeID
	cachedBytes int
	// compactedBytes is the data outside the cache that the last compaction left.
	compactedBytes int
	// mergedLeaves is the size of the extent map after it was last merged.
	mergedLeaves int
}

func (m *media) renew(blockBytes int) {
	m.extents.clear()
	m.pool.renew(blockBytes)
	m.cache, m.cachedBytes, m.compactedBytes, m.mergedLeaves = m.cache[:0], 0, 0, 0
}

// read fills into from one view, and reports whether all of it was readable.
func (m *media) read(from offset, into []byte, v view) (readable bool) {
	readable = true
	for c := m.extents.find(from); len(into) > 0; {
		w := m.pool.writes[m.extents.at(c).writes[v]]
		c = m.extents.next(c)
		length := min(offset(len(into)), m.extents.at(c).start-from)
		m.pool.show(w, from, into[:length])
		readable = readable && w.content != unreadable
		from, into = from+length, into[length:]
	}
	return readable
}

func (m *media) readable(s span) bool {
	for c := m.extents.find(s.start); m.extents.at(c).start < s.end; c = m.extents.next(c) {
		if m.pool.writes[m.extents.at(c).writes[latest]].content == unreadable {
			return false
		}
	}
	return true
}

// apply makes a write from the pool visible, and takes over the reference to it.
func (m *media) apply(id writeID, isDurable bool) receipt {
	defer m.compactIfDue()
	w := m.pool.writes[id]
	for _, s := range w.spans {
		for c := m.isolate(s); m.extents.at(c).start < s.end; c = m.extents.next(c) {
			e := m.extents.at(c)
			// The ranges of one discard may overlap.
			if e.writes[latest] != id {
				m.pool.assign(e, previous, e.writes[latest])
				m.pool.assign(e, latest, id)
			}
			if isDurable {
				m.pool.assign(e, durable, id)
			}
		}
	}
	if isDurable || len(w.spans) == 0 {
		m.pool.release(id)
		return receipt{}
	}
	m.makeRoom(w.dataBytes)
	m.cache, m.cachedBytes = append(m.cache, id), m.cachedBytes+w.dataBytes
	return receipt{id, w.serial}
}

// isolate makes extents start at both edges of a span, and returns the first.
func (m *media) isolate(s span) (first cursor) {
	for _, edge := range [...]offset{s.end, s.start} {
		var added bool
		if first, added = m.extents.split(edge); added {
			for _, id := range m.extents.at(first).writes {
				m.pool.retain(id)
			}
		}
	}
	return first
}

// ended records that a write's command is over, so that later flushes cover it.
func (m *media) ended(r receipt, at moment) {
	if w := m.pool.writes[r.id]; r.id != 0 && w.serial == r.serial {
		w.endedAt = at
	}
}

// destage makes durable the cached writes that ended before a moment, and also
// the i-th cached write if bit i mod 64 of chosen is set.
func (m *media) destage(before moment, chosen uint64) {
	kept := m.cache[:0]
	for i, id := range m.cache {
		endedAt := m.pool.writes[id].endedAt
		if bit(chosen, i) || before == everything || endedAt != 0 && endedAt < before {
			m.persist(id)
		} else {
			kept = append(kept, id)
		}
	}
	m.cache = kept
}

func (m *media) makeRoom(dataBytes int) {
	for len(m.cache) >= maxCachedWrites || m.cachedBytes+dataBytes > maxCachedBytes {
		half := (len(m.cache) + 1) / 2
		for _, id := range m.cache[:half] {
			m.persist(id)
		}
		m.cache = slices.Delete(m.cache, 0, half)
	}
}

// persist makes a cached write durable, except where a newer one already is.
// The caller takes it off the cache.
func (m *media) persist(id writeID) {
	w := m.pool.writes[id]
	for _, s := range w.spans {
		for c := m.extents.find(s.start); m.extents.at(c).start < s.end; c = m.extents.next(c) {
			if e := m.extents.at(c); m.pool.writes[e.writes[durable]].serial < w.serial {
				m.pool.assign(e, durable, id)
			}
		}
	}
	m.cachedBytes -= w.dataBytes
	m.pool.release(id)
}

// persistSpan makes durable whatever a span shows now.
func (m *media) persistSpan(s span) {
	for c := m.isolate(s); m.extents.at(c).start < s.end; c = m.extents.next(c) {
		e := m.extents.at(c)
		m.pool.assign(e, durable, e.writes[latest])
	}
}

// loseCache forgets every write that is not durable.
func (m *media) loseCache() {
	for _, leaf := range m.extents.leaves {
		for i := range leaf {
			if e := &leaf[i]; e.writes[latest] != e.writes[durable] {
				m.pool.assign(e, latest, e.writes[durable])
				m.pool.assign(e, previous, e.writes[durable])
			}
		}
	}
	for _, id := range m.cache {
		m.pool.release(id)
	}
	m.cache, m.cachedBytes = m.cache[:0], 0
}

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
	if leaves := len(m.extents.leaves); leaves > m.mergedLeaves+m.mergedLeaves/4+mergeSlackLeaves {
		m.mergeExtents()
		m.mergedLeaves = len(m.extents.leaves)
	}
}

// mergeSlackLeaves keeps short runs from merging at all.
const mergeSlackLeaves = 8

// mergeExtents joins neighbours with the same writes behind them. Without that, a long discard would walk over every edge that there ever was.
func (m *media) mergeExtents() {
	all := slices.Concat(m.extents.leaves...)
	m.extents.clear()
	for i, e := range all[:len(all)-1] {
		if i == 0 || e.writes != all[i-1].writes {
			c, _ := m.extents.split(e.start)
			m.extents.at(c).writes = e.writes
			continue
		}
		for _, id := range e.writes {
			m.pool.release(id)
		}
	}
	// A cached write needs its edges to become durable, even where it no longer shows.
	for _, id := range m.cache {
		for _, s := range m.pool.writes[id].spans {
			m.isolate(s)
		}
	}
}

// compact replaces each write of which under half still shows by copies of those parts.
// A cached write stays whole, since any part of it may yet become durable.
func (m *media) compact() {
	shownBytes := make([]int, len(m.pool.writes))
	m.eachShownWrite(func(_ *extent, id writeID, shown span) { shownBytes[id] += int(shown.end - shown.start) })
	isSparse := make([]bool, len(m.pool.writes))
	for id, w := range m.pool.writes {
		isSparse[id] = 2*shownBytes[id] < w.dataBytes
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
	blockBytes := offset(m.pool.blockBytes)
	start, end := shown.start/blockBytes*blockBytes, (shown.end+blockBytes-1)/blockBytes*blockBytes // a torn block has two extents
	partID, part := m.pool.take(whole.content, int(end-start))
	part.serial, part.base = whole.serial, start
	copy(part.data, whole.data[m.pool.keptBytes(whole, int(start-whole.base)):])
	for v := range views {
		if e.writes[v] == id {
			m.pool.assign(e, v, partID)
		}
	}
	m.pool.release(partID)
}
