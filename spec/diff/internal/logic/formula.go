// Package logic decides formulas over linear sums of bounded whole numbers.
//
// A formula is a binary decision diagram whose tests are inequalities. The search
// takes a path through it and asks whether the path's inequalities can hold
// together. If not, it cuts out every path with the same conflict and tries again.
package logic

// Formula is a condition on the variables of the [Solver] that made it.
type Formula int32

// The constant formulas.
const (
	False Formula = iota
	True
)

// node is "if inequality number test holds, then yes, else no".
type node struct {
	test    int32
	yes, no Formula
}

const noTest = 1<<31 - 1

// Solver makes formulas and decides them, within a fixed amount of work.
type Solver struct {
	limits [MaxVariables]uint64
	work   int

	tests      []inequality
	testNumber map[inequalityKey]int32
	nodes      []node
	nodeNumber map[node]Formula
	choices    map[[3]Formula]Formula
}

// New returns a solver in which variable i ranges from 0 to limits[i].
func New(limits [MaxVariables]uint64, work int) *Solver {
	return &Solver{
		limits:     limits,
		work:       work,
		testNumber: map[inequalityKey]int32{},
		nodes:      []node{False: {test: noTest}, True: {test: noTest}},
		nodeNumber: map[node]Formula{},
		choices:    map[[3]Formula]Formula{},
	}
}

// Exhausted reports whether the work has run out. From then on formulas mean
// nothing, and every search ends as [Unknown].
func (s *Solver) Exhausted() bool { return s.work < 0 }

// Spend charges work, and reports whether there was enough left.
func (s *Solver) Spend(work int) bool {
	s.work -= work
	return !s.Exhausted()
}

// Not returns the opposite of f.
func (s *Solver) Not(f Formula) Formula { return s.If(f, False, True) }

// Implies holds unless a holds and b does not.
func (s *Solver) Implies(a, b Formula) Formula { return s.If(a, b, True) }

// And holds when all its parts do.
func (s *Solver) And(parts ...Formula) Formula {
	all := True
	for _, f := range parts {
		all = s.If(all, f, False)
	}
	return all
}

// Or holds when any of its parts does.
func (s *Solver) Or(parts ...Formula) Formula {
	some := False
	for _, f := range parts {
		some = s.If(some, True, f)
	}
	return some
}

// If is yes where condition holds, and no elsewhere.
func (s *Solver) If(condition, yes, no Formula) Formula {
	switch {
	case condition == True || yes == no:
		return yes
	case condition == False:
		return no
	case yes == True && no == False:
		return condition
	}
	key := [3]Formula{condition, yes, no}
	if known, ok := s.choices[key]; ok {
		return known
	}
	if !s.Spend(1) {
		return False
	}
	test := min(s.nodes[condition].test, s.nodes[yes].test, s.nodes[no].test)
	c, y, n := s.split(condition, test), s.split(yes, test), s.split(no, test)
	result := s.formula(node{test, s.If(c.yes, y.yes, n.yes), s.If(c.no, y.no, n.no)})
	s.choices[key] = result
	return result
}

func (s *Solver) split(f Formula, test int32) node {
	if n := s.nodes[f]; n.test == test {
		return n
	}
	return node{test, f, f}
}

func (s *Solver) formula(n node) Formula {
	if n.yes == n.no {
		return n.yes
	}
	f, known := s.nodeNumber[n]
	if !known {
		f = Formula(len(s.nodes))
		s.nodes, s.nodeNumber[n] = append(s.nodes, n), f
	}
	return f
}
