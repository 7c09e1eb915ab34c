package mediator

import "github.com/doorbell/doorbell/mediator/driver"

// pendingSet holds the pending requests, by id and in a list by age.
type pendingSet struct {
	byID           map[driver.RequestID]*request
	oldest, newest *request
}

func (s *pendingSet) len() int { return len(s.byID) }

func (s *pendingSet) add(r *request) {
	s.byID[r.ID] = r
	if r.older = s.newest; r.older == nil {
		s.oldest = r
	} else {
		r.older.newer = r
	}
	s.newest = r
}

func (s *pendingSet) remove(r *request) {
	delete(s.byID, r.ID)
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
