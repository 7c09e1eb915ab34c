package check

import "math/bits"

// tableKey is wide enough for a token. Requests and addresses use the low half.
type tableKey struct{ low, high uint64 }

// table is a hash table with linear probing. Unlike a map it is emptied in constant
// time and never allocates once grown, however many keys come and go.
type table[V any] struct {
	cells []tableCell[V]
	count int
	shift int
	// A cell is in use when it has the table's generation, which is never zero.
	generation uint64
	// bySize[n] has 2^n cells. Each trace starts with few, so that one long trace
	// does not leave all later ones missing the processor's cache.
	bySize [bits.UintSize][]tableCell[V]
}

type tableCell[V any] struct {
	key        tableKey
	generation uint64
	value      V
}

// reset empties the table, and must come before its first use.
func (t *table[V]) reset() { t.resetFor(0) }

// resetFor leaves room for so many keys, which spares moving them as they come.
func (t *table[V]) resetFor(keys int) {
	t.generation++
	t.cells = nil
	t.resize(max(64, 2<<bits.Len(uint(keys))))
}

func (t *table[V]) home(key tableKey) int {
	return int((key.low ^ key.high*0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15 >> t.shift)
}

// find returns the cell that holds key, or else the free one where it belongs.
func (t *table[V]) find(key tableKey) (cell int, found bool) {
	for cell = t.home(key); t.cells[cell].generation == t.generation; cell = (cell + 1) & (len(t.cells) - 1) {
		if t.cells[cell].key == key {
			return cell, true
		}
	}
	return cell, false
}

func (t *table[V]) get(key tableKey) (value V, found bool) {
	cell, found := t.find(key)
	if found {
		value = t.cells[cell].value
	}
	return value, found
}

func (t *table[V]) put(key tableKey, value V) {
	if 2*t.count >= len(t.cells) {
		t.resize(2 * len(t.cells))
	}
	cell, found := t.find(key)
	if !found {
		t.count++
	}
	t.cells[cell] = tableCell[V]{key, t.generation, value}
}

// remove moves later cells back into the gap, so that no probe ends early at it.
func (t *table[V]) remove(key tableKey) {
	gap, found := t.find(key)
	if !found {
		return
	}
	mask := len(t.cells) - 1
	for next := (gap + 1) & mask; t.cells[next].generation == t.generation; next = (next + 1) & mask {
		if (next-t.home(t.cells[next].key))&mask >= (next-gap)&mask {
			t.cells[gap], gap = t.cells[next], next
		}
	}
	t.cells[gap].generation = 0
	t.count--
}

func (t *table[V]) resize(cells int) {
	old, size := t.cells, bits.TrailingZeros(uint(cells))
	if t.bySize[size] == nil {
		t.bySize[size] = make([]tableCell[V], cells)
	}
	t.cells, t.count, t.shift = t.bySize[size], 0, 64-size
	for i := range old {
		if old[i].generation == t.generation {
			t.put(old[i].key, old[i].value)
		}
	}
}
