package check

import (
	"slices"

	"github.com/doorbell/doorbell/internal/hashtable"
	"github.com/doorbell/doorbell/sim/trace"
)

// dmaMapping is memory that the device can reach. Once removed it has no bytes.
type dmaMapping struct {
	address trace.IOVA
	bytes   uint64
	// bufferBytes is where it starts in its request's buffer.
	bufferBytes          uint64
	deviceReads, removed bool
	entry                int
}

func (m *dmaMapping) holds(address trace.IOVA) bool { return uint64(address-m.address) < m.bytes }

// mappingSet is one buffer's mappings, or all those that are no client's.
type mappingSet struct {
	mappings []dmaMapping
	mapped   int
	// A search starts at the last hit, so a walk over a scattered buffer is linear.
	hit int
}

func (s *mappingSet) search(matches func(*dmaMapping) bool) *dmaMapping {
	for range s.mappings {
		if s.hit >= len(s.mappings) {
			s.hit = 0
		}
		if m := &s.mappings[s.hit]; matches(m) {
			return m
		}
		s.hit++
	}
	return nil
}

// holding finds the mapping of an address, or returns nil.
func (s *mappingSet) holding(address trace.IOVA) *dmaMapping {
	return s.search(func(m *dmaMapping) bool { return m.holds(address) })
}

// mappingPlace says where a mapping is kept. A nil request means that it is no client's.
type mappingPlace struct {
	request *requestState
	index   int
}

type mappingLedger struct {
	byAddress hashtable.Table[mappingPlace]
	host      mappingSet
}

func (l *mappingLedger) reset() {
	l.byAddress.Reset(64)
	l.host = mappingSet{mappings: l.host.mappings[:0]}
}

func (l *mappingLedger) setOf(r *requestState) *mappingSet {
	if r == nil {
		return &l.host
	}
	return &r.buffer
}

func (l *mappingLedger) mappingAt(address trace.IOVA) (mappingPlace, bool) {
	return l.byAddress.Get(hashtable.Key{Low: uint64(address)})
}

func (l *ledger) addMapping(e *trace.Map, r *requestState) {
	set := l.setOf(r)
	l.byAddress.Put(hashtable.Key{Low: uint64(e.Address)}, mappingPlace{r, len(set.mappings)})
	set.mapped++
	set.mappings = append(set.mappings, dmaMapping{
		address: e.Address, bytes: uint64(e.Pages) * trace.PageBytes, bufferBytes: uint64(e.FirstPage) * trace.PageBytes,
		deviceReads: e.DeviceReads, entry: l.entry,
	})
}

func (l *mappingLedger) removeMapping(place mappingPlace) {
	set := l.setOf(place.request)
	m := &set.mappings[place.index]
	l.byAddress.Remove(hashtable.Key{Low: uint64(m.address)})
	m.bytes, m.removed = 0, true
	// Mediators overlap across a restart, so the host's set may never be empty.
	const maxUnmapped = 1 << 10
	if set.mapped--; set.mapped == 0 {
		set.mappings = set.mappings[:0]
	} else if len(set.mappings) > 2*set.mapped+maxUnmapped {
		set.mappings = slices.DeleteFunc(set.mappings, func(m dmaMapping) bool { return m.removed })
		for i, m := range set.mappings {
			l.byAddress.Put(hashtable.Key{Low: uint64(m.address)}, mappingPlace{place.request, i})
		}
	}
}
