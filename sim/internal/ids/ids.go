// Package ids translates between the two names of a request. Its number is the N of rN, which is small
// and used once, and is what the simulator, the trace and the built-in drivers go by. Its id is what the
// client calls it: any 64 bits, which a later request may use again. The mediator and a user's driver see ids.
package ids

import (
	"github.com/doorbell/doorbell/internal/hashtable"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Table holds the requests whose id is not their number. The zero Table holds none.
type Table struct {
	ids, numbers hashtable.Table[driver.RequestID]
	used         bool
}

// unknown marks an id that names no request, where it would otherwise read as the number of one.
const unknown = 1 << 63

func key(name driver.RequestID) hashtable.Key { return hashtable.Key{Low: uint64(name)} }

// Reset forgets every request.
func (t *Table) Reset() { t.used = false }

// Assign gives a request its id, which from now on no longer names an earlier request.
func (t *Table) Assign(number, id driver.RequestID) {
	if !t.used && number == id {
		return
	}
	if !t.used {
		t.used = true
		t.ids.Reset(64)
		t.numbers.Reset(64)
	}
	t.ids.Put(key(number), id)
	t.numbers.Put(key(id), number)
}

// Forget drops a request that has ended.
func (t *Table) Forget(number driver.RequestID) {
	if !t.used {
		return
	}
	if id := t.ID(number); t.Number(id) == number {
		t.numbers.Remove(key(id))
	}
	t.ids.Remove(key(number))
}

// ID returns the id of a request. What is no request's number stays as it is.
func (t *Table) ID(number driver.RequestID) driver.RequestID {
	if t.used {
		if id, found := t.ids.Get(key(number)); found {
			return id
		}
	}
	return number
}

// Number returns the latest request that had an id, or else what is no request's number.
func (t *Table) Number(id driver.RequestID) driver.RequestID {
	if !t.used {
		return id
	}
	return t.lookUp(id)
}

func (t *Table) lookUp(id driver.RequestID) driver.RequestID {
	if number, found := t.numbers.Get(key(id)); found {
		return number
	}
	if t.ID(id) != id {
		return id | unknown
	}
	return id
}
