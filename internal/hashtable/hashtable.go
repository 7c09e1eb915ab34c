// Package hashtable is a hash table for the innermost loops of the mediator, the checks and the model. Unlike a map,
// it is emptied in a time that does not depend on how large it has been, leaves no tombstones, and never allocates once it has grown.
package hashtable

import "math/bits"

// Key is wide enough for a token. Requests and addresses use the low half.
type Key struct{ Low, High uint64 }

// Table maps keys to values, with linear probing. Call Reset before using it.
type Table[V any] struct {
	cells []cell[V]
	count int
	shift uint
	// bySize[n] has 2^n cells. Each trace starts with few, so that one long trace
	// does not leave all later ones missing the processor's cache.
	bySize [bits.UintSize][]cell[V]
}

type cell[V any] struct {
	key   Key
	used  bool
	value V
}

// Reset empties the table, and leaves room for the given number of keys.
func (t *Table[V]) Reset(keys int) {
	t.cells = nil
	t.resize(2 << bits.Len(uint(keys)))
}

// Release lets go of the values, which Reset alone would keep alive. Call Reset before using the table again.
func (t *Table[V]) Release() { clear(t.cells) }

// Len counts the keys.
func (t *Table[V]) Len() int { return t.count }

func (t *Table[V]) home(key Key) int {
	return int((key.Low ^ key.High*0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15 >> (t.shift % 64)) // the remainder spares a test of the range
}

// find returns the cell that holds key, or else the free one where it belongs.
func (t *Table[V]) find(key Key) (index int, found bool) {
	for index = t.home(key); t.cells[index].used; index = (index + 1) & (len(t.cells) - 1) {
		if t.cells[index].key == key {
			return index, true
		}
	}
	return index, false
}

// Get returns the value of a key, or the zero value.
func (t *Table[V]) Get(key Key) (value V, found bool) {
	index, found := t.find(key)
	if found {
		value = t.cells[index].value
	}
	return value, found
}

// Put sets the value of a key.
func (t *Table[V]) Put(key Key, value V) {
	if 2*t.count >= len(t.cells) {
		t.resize(2 * len(t.cells))
	}
	index, found := t.find(key)
	if !found {
		t.count++
	}
	t.cells[index] = cell[V]{key, true, value}
}

// Remove deletes a key. It moves later cells back into the gap, so that no probe ends early there.
func (t *Table[V]) Remove(key Key) {
	gap, found := t.find(key)
	if !found {
		return
	}
	mask := len(t.cells) - 1
	for next := (gap + 1) & mask; t.cells[next].used; next = (next + 1) & mask {
		if (next-t.home(t.cells[next].key))&mask >= (next-gap)&mask {
			t.cells[gap], gap = t.cells[next], next
		}
	}
	t.cells[gap] = cell[V]{}
	t.count--
}

func (t *Table[V]) resize(cells int) {
	old, size := t.cells, bits.TrailingZeros(uint(cells))
	if t.bySize[size] == nil {
		t.bySize[size] = make([]cell[V], cells)
	}
	t.cells, t.count, t.shift = t.bySize[size], 0, uint(64-size)
	clear(t.cells) // which also brings them into the processor's cache, faster than probes would
	for i := range old {
		if old[i].used {
			t.Put(old[i].key, old[i].value)
		}
	}
	clear(old)
}
