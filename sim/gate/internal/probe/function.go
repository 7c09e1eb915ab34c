package probe

import "github.com/doorbell/doorbell/sim/gate/internal/symbols"

// role is what an instruction is to the driver's source.
type role uint8

const (
	// written is the driver's own.
	written role = iota
	// check is a branch that the compiler added to stop a bad index or the like. It is worth solving, but a right driver never takes it.
	check
	// plumbing manages the stack or the collector.
	plumbing
)

// body is a function that is being rewritten.
type body struct {
	*rewriter
	function
	out writer
	// answer is the site whose answer, or its opposite, is on top of the stack. It is -1 if there is none.
	answer int
	// straight says that no branch has come since the last site.
	straight bool
}

// rewrite returns a function's new body, which begins with the prologue.
func (m *rewriter) rewrite(index int, prologue []byte) []byte {
	f := m.functions[index]
	r := f.body
	for range r.unsigned() {
		r.unsigned()
		r.byte()
	}
	b := body{rewriter: m, function: f, answer: -1}
	b.out.op(f.body[:len(f.body)-len(r)]...).op(prologue...)
	var code []instruction
	for len(r) > 0 {
		code = append(code, r.instruction())
	}
	roles := make([]role, len(code))
	if m.IsGo && f.origin != symbols.Runtime {
		m.markGoCode(index, code, roles)
	}
	for i, in := range code {
		switch {
		case in.op == opMemorySize:
			b.out.op(in.bytes...).i32(logPages).op(opI32Sub)
		case in.op == opMemoryGrow:
			b.out.call(m.helpers.grow())
		case f.origin == symbols.Runtime || roles[i] == plumbing:
			b.out.op(in.bytes...)
			b.answer = -1
		default:
			b.trace(in, roles[i])
		}
	}
	return b.out.bytes
}

func (b *body) trace(in instruction, r role) {
	answer := b.answer
	b.answer = -1
	switch op := in.op; {
	case answer >= 0 && (op == opI32Eqz || op == opI64Eqz || op == opI64FromI32 || op == opI32Wrap):
		b.answer = answer
	case op == opI32Eqz:
		b.out.i32(0)
		b.answer = b.compare(opI32Eq)
		return
	case op == opI64Eqz:
		b.out.op(opI64Const, 0)
		b.answer = b.compare(opI64Eq)
		return
	case op >= opI32Eq && op <= opLastComparison:
		b.answer = b.compare(op)
		return
	case op == opIf, op == opBrIf, op == opSelect:
		if answer < 0 {
			b.out.i32(0)
			answer = b.compare(opI32Ne)
		}
		site := &b.Sites[answer]
		site.IsOwn = site.IsOwn && r == written
		site.IsBranch = site.IsOwn && op != opSelect
	case op == opBrTable:
		b.out.i32(0)
		site := b.compare(op)
		b.Sites[site].Cases, b.Sites[site].IsBranch = casesOf(in.labels), b.origin == symbols.Own
	case op == opI32Const && b.origin == symbols.Own && !b.IsGo:
		b.Constants = append(b.Constants, uint64(uint32(in.value)))
	case (op == opI64Const || op == opF64Const) && b.origin == symbols.Own:
		b.Constants = append(b.Constants, uint64(in.value))
	}
	b.straight = b.straight && (in.op < opLoop || in.op > opCallIndirect)
	b.out.op(in.bytes...)
}

// compare writes a call that logs the two values on the stack and then does what op does. It returns the new site.
func (b *body) compare(op byte) int {
	c, site := comparisonOf(op), len(b.Sites)
	name := b.function.name
	if b.IsGo {
		name = symbols.ShortGo(name)
	}
	b.Sites = append(b.Sites, Site{
		Function: name, Relation: c.relation, Narrow: c.operand == typeI32, Float: c.operand <= typeF32,
		Follows: b.straight, IsOwn: b.origin == symbols.Own,
	})
	b.out.i32(site).call(b.helpers.logging(op))
	b.straight = true
	return site
}
