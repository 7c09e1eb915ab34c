package spec

import "github.com/doorbell/doorbell/spec/internal/syntax"

// Outcome returns what a completion does to its request. The status is
// SCT<<8 | SC, and the facts already include the command if it succeeded.
// It reports false when no line of the permit's outcome clause applies, or more
// than one.
func (s *Spec) Outcome(permit Permit, facts *Facts, status uint16) (Transition, bool) {
	var v values
	if int(permit) >= len(s.permits) || !v.load(facts) {
		return Pending, false
	}
	p := s.permits[permit]
	line := p.Select(status, v[:])
	switch {
	case line == nil:
		return Pending, false
	case line.Transition == syntax.Pending:
		return Pending, true
	case line.Transition == syntax.Done:
		return Done, true
	case p.Short && status != 0 && facts.Progress > 0:
		return Partial, true
	}
	return Failed, true
}
