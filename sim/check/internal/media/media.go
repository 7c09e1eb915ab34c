// Package media tracks what NVMe allows each block of a namespace to hold, now and after a
// power cut, given the commands that have ended and the reads so far. Times are the indexes
// of trace entries.
//
// Any write that was never flushed may come back after a power cut, so a block that is written
// again and again collects versions without end. From time to time, the long lists are shortened
// by putting one range of request ids in place of many stamps: see [block.compact].
package media

import (
	"maps"
	"math"
	"slices"

	"github.com/doorbell/doorbell/sim/check/internal/extents"
	"github.com/doorbell/doorbell/sim/trace"
)

// Anything is the content left by a command that cannot be interpreted. Every read matches it.
const Anything trace.Content = math.MaxUint8

// Value is the content of a block, in a form that is the same all along one write.
type Value struct {
	Content trace.Content
	// A stamp at LBA n is the one that Writer meant for n+Shift, modulo 2^64.
	Writer trace.RequestID
	Shift  trace.LBA
}

// ValueOf is what a run says of its blocks, when it was read from first on.
func ValueOf(run trace.Run, first trace.LBA) Value {
	switch run.Content {
	case trace.Stamp:
		return Value{trace.Stamp, run.Writer, run.LBA - first}
	case trace.Zeros, trace.Ones:
		return Value{Content: run.Content}
	}
	return Value{Content: trace.Unknown}
}

const (
	// Settled is the time of what is durable already.
	Settled = 0
	// Never is the time of a command that did not complete, which no flush covers.
	Never = math.MaxInt
)

// Version is a value that a command left in a block, or may have left.
type Version struct {
	Value
	// Atomic says that the command reached all of its blocks or none.
	Atomic bool
	// laterWriters widens a stamp to those of this many following request ids.
	laterWriters uint32
	// Command is the time of the command's doorbell, or -1 for the initial content.
	Command int
	// At is the time of its completion, Settled or Never.
	At int
}

// explains reports whether a read of this version may return a value.
func (v *Version) explains(seen Value) bool {
	return v.Content == Anything ||
		v.Content == seen.Content && v.Shift == seen.Shift && seen.Writer-v.Writer <= trace.RequestID(v.laterWriters)
}

// visitsPerCompaction is the least number of visits to extents between two compactions.
// A visit adds about one version, so this bounds the memory, and most runs never reach it.
const visitsPerCompaction = 1 << 16

// Media is the possible contents of a namespace. Call Reset first.
type Media struct {
	blocks extents.Map[block]
	// flushed is when the latest confirmed flush was submitted, and cuts holds what
	// it was at each power cut. A block learns of both when it is next touched.
	flushed int
	cuts    []int
	lastCut int
	// sightings holds, by command, what reads have shown of atomic writes in doubt.
	sightings  map[int]Sighting
	visitsLeft int
}

// Reset begins a run.
func (m *Media) Reset(initial trace.Content) {
	m.flushed, m.cuts, m.visitsLeft = Settled, m.cuts[:0], visitsPerCompaction
	clear(m.sightings)
	b := m.blocks.Reset((*block).copyFrom)
	b.copyFrom(&block{})
	used := initial != trace.Zeros && initial != trace.Ones
	for _, content := range [...]trace.Content{trace.Zeros, trace.Ones, trace.Unknown} {
		if content == initial || used {
			b.current = append(b.current, Version{Value: Value{Content: content}, Command: -1})
		}
	}
}

// Snapshot returns an independent copy, which is valid only within a span.
func (m *Media) Snapshot(span extents.Span) Media {
	snapshot := Media{flushed: m.flushed, cuts: slices.Clip(m.cuts), lastCut: m.lastCut, sightings: maps.Clone(m.sightings), visitsLeft: math.MaxInt}
	snapshot.blocks.CopyFrom(&m.blocks, span)
	return snapshot
}

// Write records a command that has certainly replaced the blocks' contents.
func (m *Media) Write(span extents.Span, version Version, durable bool) {
	m.visit(span, func(_ trace.LBA, b *block) { b.replace(version, durable) })
}

// Perhaps records a command that may have left a version in each block, or not.
func (m *Media) Perhaps(span extents.Span, version Version) {
	m.visit(span, func(_ trace.LBA, b *block) { b.admit(version) })
}

// Discard is Perhaps for a confirmed discard, after which a flush makes durable
// whatever the block reads as.
func (m *Media) Discard(span extents.Span, version Version) {
	m.visit(span, func(_ trace.LBA, b *block) {
		b.cover(version.At)
		b.admit(version)
	})
}

// Flush records a confirmed flush, by the time of its submission.
func (m *Media) Flush(submitted int) { m.flushed = max(m.flushed, submitted) }

// Cut records a power cut.
func (m *Media) Cut(at int) { m.cuts, m.lastCut = append(m.cuts, m.flushed), at }

// visit brings each extent of a span up to date with flushes and power cuts, and then calls do.
func (m *Media) visit(span extents.Span, do func(first trace.LBA, b *block)) {
	if m.visitsLeft < 0 {
		m.compact()
	}
	before := m.blocks.Len()
	for extent, b := range m.blocks.Within(span) {
		if b.cuts < len(m.cuts) {
			// Only the first cut that it missed matters: what survives one is durable.
			b.cut(m.cuts[b.cuts])
			b.cuts = len(m.cuts)
		}
		if b.flushed != m.flushed {
			b.flush(m.flushed)
		}
		// Splitting an extent copies its versions, which counts as so many visits.
		m.visitsLeft, before = m.visitsLeft-1-(m.blocks.Len()-before)*len(b.lost), m.blocks.Len()
		do(extent.First, b)
	}
}

// compact shortens the lists of versions, and drops the edges and sightings that no longer matter.
func (m *Media) compact() {
	m.visitsLeft = visitsPerCompaction + 8*m.blocks.Len()
	needed := map[int]Sighting{}
	m.visit(extents.Everywhere, func(_ trace.LBA, b *block) {
		b.compact()
		for _, v := range b.current {
			if sighting, known := m.sightings[v.Command]; known {
				needed[v.Command] = sighting
			}
		}
	})
	m.sightings = needed
	m.blocks.Merge((*block).equal)
}
