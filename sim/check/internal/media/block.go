package media

import (
	"math"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// block is what is known of each block of one extent.
type block struct {
	// current is what a read may return, oldest first. It is never empty.
	current []Version
	// lost is what only a power cut could bring back. Here At is the completion
	// that a flush must cover to rule the version out.
	lost []Version
	// cuts and flushed are how far the block has caught up with the Media.
	cuts, flushed int
	// written says that a command has changed it, or may have, since the last cut.
	written bool
	// uncovered says that some version's time is Never.
	uncovered bool
}

func (b *block) copyFrom(other *block) {
	current, lost := append(b.current[:0], other.current...), append(b.lost[:0], other.lost...)
	*b = *other
	b.current, b.lost = current, lost
}

// equal needs both blocks to have caught up with the Media.
func (b *block) equal(other *block) bool {
	return b.written == other.written && b.uncovered == other.uncovered && slices.Equal(b.current, other.current) && slices.Equal(b.lost, other.lost)
}

// compact keeps the oldest and the newest lost versions as they are, and merges those between them
// that have the same content. Stamps merge into a range of request ids. The range starts above the
// ids of the oldest versions, so it leaves out the writes that were durably replaced before those.
// It does include requests that never wrote this block, but no device has been given such a stamp.
func (b *block) compact() {
	const kept = 8
	if len(b.lost) <= 2*kept {
		b.lost = slices.Clone(b.lost) // to give back the memory of a longer list
		return
	}
	lost, threshold := slices.Clone(b.lost[:kept]), trace.RequestID(0)
	for _, v := range lost {
		threshold = max(threshold, v.Writer)
	}
	for _, v := range b.lost[kept : len(b.lost)-kept] {
		last := v.Writer + trace.RequestID(v.laterWriters)
		i := slices.IndexFunc(lost[kept:], func(into Version) bool {
			return into.Content == v.Content && into.Shift == v.Shift &&
				(v.Content != trace.Stamp || threshold < into.Writer && into.Writer <= v.Writer && last-into.Writer <= math.MaxUint32)
		})
		if i < 0 {
			lost = append(lost, v)
			continue
		}
		into := &lost[kept+i]
		into.laterWriters, into.At, into.Command = max(into.laterWriters, uint32(last-into.Writer)), max(into.At, v.At), v.Command
	}
	b.lost = slices.Concat(lost, b.lost[len(b.lost)-kept:])
}

func (b *block) replace(version Version, durable bool) {
	b.cover(version.At)
	if durable {
		b.lost = b.lost[:0]
	} else {
		for _, old := range b.current {
			old.At = version.At
			b.lost = append(b.lost, old)
		}
	}
	b.current = append(b.current[:0], version)
	b.written = true
}

func (b *block) admit(version Version) {
	if version.Content != trace.Stamp { // Stamps do not repeat, so spare them the search.
		if i := slices.IndexFunc(b.current, func(v Version) bool { return v.Value == version.Value }); i >= 0 {
			version.At = max(version.At, b.current[i].At)
			b.current = slices.Delete(b.current, i, i+1)
		}
	}
	b.current = append(b.current, version)
	b.written = b.written || version.At != Settled
	b.uncovered = b.uncovered || version.At == Never
}

// cover lets a command that completed at the given time stand in, before a flush,
// for earlier ones that never completed.
func (b *block) cover(at int) {
	if !b.uncovered {
		return
	}
	for _, versions := range [...][]Version{b.current, b.lost} {
		for i := range versions {
			versions[i].At = min(versions[i].At, at)
		}
	}
	b.uncovered = false
}

func (b *block) flush(submitted int) {
	if len(b.lost) > 0 {
		b.lost = slices.DeleteFunc(b.lost, func(v Version) bool { return v.At <= submitted })
	}
	b.flushed = submitted
}

func (b *block) cut(flushed int) {
	b.flush(flushed)
	// A cache is lost block by block, so only a write that was out of it stays atomic.
	whole := len(b.lost) == 0
	b.current, b.lost = append(b.current, b.lost...), b.lost[:0]
	for i := range b.current {
		v := &b.current[i]
		v.Atomic = v.Atomic && whole && v.At <= flushed
		v.At = Settled
	}
	b.written, b.uncovered = false, false
}

// match finds the latest current version that a read's value fits, or -1, and
// says whether it is the only one.
func (b *block) match(seen Value) (latest int, only bool) {
	latest = -1
	for i := range b.current {
		if b.current[i].explains(seen) {
			latest, only = i, latest < 0
		}
	}
	return latest, only
}

// narrow makes the block hold what a read showed. A read makes nothing durable, so
// each other version may return until a flush covers both its command and the winner's.
func (b *block) narrow(winner Version) {
	for _, v := range b.current {
		if v.explains(winner.Value) {
			winner.At = max(winner.At, v.At)
		}
	}
	for _, v := range b.current {
		if v.At = max(v.At, winner.At); (v.Value != winner.Value || v.laterWriters > 0) && v.At > b.flushed {
			b.lost = append(b.lost, v)
		}
	}
	winner.Atomic, winner.laterWriters = false, 0
	b.current = append(b.current[:0], winner)
}
