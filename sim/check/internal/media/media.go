// Package media tracks what NVMe allows each block of a namespace to hold, now and
// after a power cut, given the commands that have ended and the reads so far.
//
// Times are the indexes of trace entries. Neighbouring blocks that every command
// and read has treated alike share one record, so a range costs by the edges in it
// and not by its length.
package media

import (
	"math"

	"github.com/doorbell/doorbell/sim/trace"
)

// Span is the blocks from First up to, and without, End.
type Span struct{ First, End trace.LBA }

// Everywhere spans any namespace.
var Everywhere = Span{0, math.MaxUint64}

// NewSpan cuts a range short where it would run past the last LBA.
func NewSpan(first trace.LBA, blocks trace.Blocks) Span {
	return Span{first, first + min(trace.LBA(blocks), Everywhere.End-first)}
}

// Empty says whether the span has no block.
func (s Span) Empty() bool { return s.First >= s.End }

// Overlaps says whether two spans have a block in common.
func (s Span) Overlaps(other Span) bool { return max(s.First, other.First) < min(s.End, other.End) }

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
	// Command is the time of the command's doorbell, or -1 for the initial content.
	Command int
	// At is the time of its completion, Settled or Never.
	At int
}

// Media is the possible contents of a namespace. Call Reset first.
type Media struct {
	extents extents
	// flushed is when the latest confirmed flush was submitted, and cuts holds what
	// it was at each power cut. A block learns of both when it is next touched.
	flushed int
	cuts    []int
	// cutsAhead counts down, because lost values matter only while a cut is to come.
	cutsAhead int
	// fates says, by command, what reads have shown of atomic writes in doubt.
	fates map[int]Sighting
}

// Reset begins a run that will have the given number of power cuts.
func (m *Media) Reset(initial trace.Content, cuts int) {
	m.flushed, m.cuts, m.cutsAhead = Settled, m.cuts[:0], cuts
	clear(m.fates)
	b := m.extents.reset()
	used := initial != trace.Zeros && initial != trace.Ones
	for _, content := range [...]trace.Content{trace.Zeros, trace.Ones, trace.Unknown} {
		if content == initial || used {
			b.current = append(b.current, Version{Value: Value{Content: content}, Command: -1})
		}
	}
}

// Write records a command that has certainly replaced the blocks' contents.
func (m *Media) Write(span Span, version Version, durable bool) {
	for b := range m.extents.within(span) {
		m.catchUp(b)
		b.replace(version, durable || m.cutsAhead == 0)
	}
}

// Perhaps records a command that may have left a version in each block, or not.
func (m *Media) Perhaps(span Span, version Version) {
	for b := range m.extents.within(span) {
		m.catchUp(b)
		b.admit(version)
	}
}

// Discard is Perhaps for a confirmed discard, after which a flush makes durable
// whatever the block reads as.
func (m *Media) Discard(span Span, version Version) {
	for b := range m.extents.within(span) {
		m.catchUp(b)
		b.cover(version.At)
		b.admit(version)
	}
}

// Flush records a confirmed flush, by the time of its submission.
func (m *Media) Flush(submitted int) { m.flushed = max(m.flushed, submitted) }

// FlushedSince says whether a flush submitted after the given time has been confirmed.
func (m *Media) FlushedSince(at int) bool { return m.flushed > at }

// Cut records a power cut.
func (m *Media) Cut() {
	m.cuts = append(m.cuts, m.flushed)
	m.cutsAhead--
}

func (m *Media) catchUp(b *block) {
	if b.cuts < len(m.cuts) {
		// Only the first cut that it missed matters: what survives one is durable.
		b.cut(m.cuts[b.cuts])
		b.cuts = len(m.cuts)
	}
	if b.flushed != m.flushed {
		b.flush(m.flushed)
	}
}
