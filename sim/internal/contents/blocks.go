package contents

import (
	"iter"
	"maps"
	"slices"
)

// value is something that a block may hold: 62 bits of its hash, and two flags.
type value uint64

const (
	// anything is a block that no read has shown since a failed change, or ever on a used drive.
	anything value = 0
	// hashed is in every value of known data.
	hashed value = 1 << 0
	// orDeallocated allows what a discarded block reads as, too.
	orDeallocated value = 1 << 1
	// several stands in a page for a block whose values are kept apart.
	several value = 1 << 2
)

func (v value) isAnything() bool { return v&hashed == 0 }

const (
	pageBlocks = 128
	// maxValues bounds those of one block. A block that could have more may hold anything.
	maxValues = 16
	// maxFollowedBlocks is the longest change that is followed block by block. It is 4 GiB of small blocks.
	maxFollowedBlocks = 1 << 23
	// maxHistoryBlocks bounds the memory of a client that never flushes.
	maxHistoryBlocks = 1 << 17
)

// blocks has the values that each block of a device may hold now.
type blocks struct {
	initial value
	// A page is made when one of its blocks first differs from what it held at the start.
	pages   map[uint64]*[pageBlocks]value
	several map[uint64][]value
	// The blocks from discardedFrom up to discardedTo take in all that a very long discard has passed over.
	discardedFrom, discardedTo uint64
}

func (b *blocks) untouched(lba uint64) value {
	if b.discardedFrom <= lba && lba < b.discardedTo {
		return b.initial | orDeallocated
	}
	return b.initial
}

func (b *blocks) appendValues(to []value, lba uint64) []value {
	switch page := b.pages[lba/pageBlocks]; {
	case page == nil:
		return append(to, b.untouched(lba))
	case page[lba%pageBlocks] == several:
		return append(to, b.several[lba]...)
	default:
		return append(to, page[lba%pageBlocks])
	}
}

func (b *blocks) set(lba uint64, values ...value) {
	values = simplify(values)
	page := b.pages[lba/pageBlocks]
	if page == nil {
		if len(values) == 1 && values[0] == b.untouched(lba) {
			return
		}
		page = new([pageBlocks]value)
		for i := range page {
			page[i] = b.untouched(lba - lba%pageBlocks + uint64(i))
		}
		b.pages[lba/pageBlocks] = page
	}
	if page[lba%pageBlocks] == several {
		delete(b.several, lba)
	}
	if page[lba%pageBlocks] = values[0]; len(values) > 1 {
		page[lba%pageBlocks], b.several[lba] = several, slices.Clone(values)
	}
}

// simplify drops repeats, in place.
func simplify(values []value) []value {
	slices.Sort(values)
	if values = slices.Compact(values); len(values) > maxValues || slices.ContainsFunc(values, value.isAnything) {
		return append(values[:0], anything)
	}
	return values
}

// followed yields the blocks of a change. Of a very long one, which writes zeros or discards, it
// yields only those in pages. The others were zeros or unknown, and stay so.
func (b *blocks) followed(first, count uint64, discards bool) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		each := func(from, to uint64) {
			for lba := max(from, first); lba < min(to, first+count) && yield(lba); lba++ {
			}
		}
		if count <= maxFollowedBlocks {
			each(first, first+count)
			return
		}
		if discards && b.discardedTo == 0 {
			b.discardedFrom = first
		}
		if discards {
			b.discardedFrom, b.discardedTo = min(b.discardedFrom, first), max(b.discardedTo, first+count)
		}
		for _, page := range slices.Sorted(maps.Keys(b.pages)) {
			each(page*pageBlocks, (page+1)*pageBlocks)
		}
	}
}

// history has values that blocks do not hold now, and that a power cut could bring back.
type history struct {
	values map[uint64][]value
	// forgotten marks the pages with blocks that there was no room for.
	forgotten map[uint64]bool
}

func (h *history) add(lba uint64, values []value) {
	if h.values == nil {
		h.values, h.forgotten = map[uint64][]value{}, map[uint64]bool{}
	}
	if earlier := h.values[lba]; earlier != nil || len(h.values) < maxHistoryBlocks {
		h.values[lba] = simplify(append(earlier, values...))
	} else {
		h.forgotten[lba/pageBlocks] = true
	}
}

func (h *history) take(lba uint64) []value {
	values := h.values[lba]
	delete(h.values, lba)
	return values
}

// restore makes all its values possible again, and empties the history.
func (h *history) restore(b *blocks) {
	for _, lba := range slices.Sorted(maps.Keys(h.values)) {
		b.set(lba, b.appendValues(h.values[lba], lba)...)
	}
	for _, page := range slices.Sorted(maps.Keys(h.forgotten)) {
		for i := range uint64(pageBlocks) {
			b.set(page*pageBlocks+i, anything)
		}
	}
	*h = history{}
}
