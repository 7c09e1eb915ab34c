package syntax

// What follows serves the compiler and the tools that study a specification. The mediator does not call it.

// OpcodesOf returns the set of the given opcodes.
func OpcodesOf(opcodes ...uint64) (set Opcodes) {
	for _, opcode := range opcodes {
		addRange(set[:], opcode, opcode)
	}
	return set
}

// Members lists the set in order.
func (s VarSet) Members() (vars []Var) {
	for ; s != 0; s &= s - 1 {
		vars = append(vars, s.Lowest())
	}
	return vars
}
