package mediator

import (
	"github.com/doorbell/doorbell/internal/hashtable"
	"github.com/doorbell/doorbell/mediator/driver"
)

// pendingSet holds the pending requests, by id and in a list by age.
type pendingSet struct {
	byID           hashtable.Table[*request]
	oldest, newest *request
}

func (s *pendingSet) len() int { return s.byID.Len() }

func idKey(id driver.RequestID) hashtable.Key { return hashtable.Key{Low: uint64(id)} }

func (s *pendingSet) add(r *request) {
	s.byID.Put(idKey(r.ID), r)
	if r.older = s.newest; r.older == nil {
		s.oldest = r
	} else {
		r.older.newer = r
	}
	s.newest = r
}

func (s *pendingSet) remove(r *request) {
	s.byID.Remove(idKey(r.ID))
	if r.older == nil {
		s.oldest = r.newer
	} else {
		r.older.newer = r.newer
	}
	if r.newer == nil {
		s.newest = r.older
	} else {
		r.newer.older = r.older
	}
	r.older, r.newer = nil, nil
}

// all yields the requests, oldest first. The caller may remove the one that it is given.
func (s *pendingSet) all(yield func(*request) bool) {
	for r := s.oldest; r != nil; {
		next := r.newer
		if !yield(r) {
			return
		}
		r = next
	}
}
