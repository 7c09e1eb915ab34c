package probe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/gate/internal/symbols"
)

// Go compiles a function to a row of blocks in a loop, whose br_table goes to the block that local 0 names.
// A jump sets that local and branches to the loop. Each branch of the source is an "if" around such a jump.

// readGoNames names the functions from the runtime's own table, and reports whether there is one.
func (m *rewriter) readGoNames() bool {
	const maxDataBytes = 64 << 20
	var memory []byte
	count, r := m.entries(dataSection)
	for range count {
		if r.byte() != 0 {
			r.unsigned()
		}
		address := int(uint32(r.instruction().value))
		r.byte()
		if data := r.sized(); address+len(data) <= maxDataBytes {
			memory = append(memory, make([]byte, max(address+len(data)-len(memory), 0))...)
			copy(memory[address:], data)
		}
	}
	table := symbols.GoFunctions(memory)
	for i := 0; i < len(m.functions) && table != nil; i++ {
		m.functions[i].origin = symbols.Runtime
	}
	for _, entry := range table {
		if i := int(entry.Entry) - firstGoFunction; i >= 0 && i < len(m.functions) {
			m.functions[i].name, m.functions[i].origin = entry.Name, symbols.OfGo(entry.Name)
		}
	}
	return table != nil
}

// jumpAt returns the value that a jump at the start of the code gives local 0.
func jumpAt(code []instruction) (value int, isJump bool) {
	if len(code) < 3 || code[0].op != opI32Const || code[1].op != opLocalSet || code[1].value != 0 || code[2].op != opBr {
		return 0, false
	}
	return int(uint32(code[0].value)), true
}

var (
	goChecks    = regexp.MustCompile(`^runtime\.(panic[a-zB]|goPanic)`)
	goCollector = regexp.MustCompile(`^(runtime\.)?(gcWriteBarrier|wbZero|wbMove)`)
)

// markGoCode finds the branches that the compiler added, by what is called where they lead.
func (m *rewriter) markGoCode(index int, code []instruction, roles []role) {
	dispatch := slices.IndexFunc(code, func(in instruction) bool { return in.op == opBrTable })
	if dispatch < 1 || code[dispatch-1].op != opLocalGet || code[dispatch-1].value != 0 {
		return
	}
	roles[dispatch] = plumbing
	// starts has where each block begins, in the order in which the table's labels count them.
	var starts []int
	for i, depth := dispatch, 0; i < len(code); i++ {
		switch op := code[i].op; {
		case op >= opBlock && op <= opIf:
			depth++
		case op == opEnd && depth > 0:
			depth--
		case op == opEnd:
			starts = append(starts, i+1)
		}
	}
	// roleFrom is that of a branch which leads to code[i].
	roleFrom := func(i int) role {
		labels := code[dispatch].labels
		if value, isJump := jumpAt(code[i:]); isJump {
			i = starts[min(labels[min(value, len(labels)-1)], len(starts)-1)]
		}
		return m.roleOfBlock(code[i:])
	}
	for i, in := range code {
		_, guardsJump := jumpAt(code[i+1:])
		switch {
		case in.op == opI64Const && in.value>>16 == int64(firstGoFunction+index):
			roles[i] = plumbing // a return address
		case in.op == opBrIf:
			roles[i] = plumbing // after each call, for a goroutine that has to wait
		case in.op == opIf && guardsJump:
			roles[i] = max(roleFrom(i+1), roleFrom(i+5))
		case in.op == opIf:
			roles[i] = plumbing // a test for nil, or of the stack's room
		}
		// What is computed only for plumbing is plumbing too.
		for j := i - 1; in.op == opIf && roles[i] == plumbing && j >= 0 && isTest(code[j].op); j-- {
			roles[j] = plumbing
		}
	}
}

// firstGoFunction is the number that the first function has in a program counter.
const firstGoFunction = 0x1000

func isTest(op byte) bool {
	return op >= opI32Eqz && op <= opLastComparison || op == opI64FromI32 || op == opI32Wrap
}

// roleOfBlock looks for a call before the block's first branch.
func (m *rewriter) roleOfBlock(code []instruction) role {
	const reach = 48
	for _, in := range code[:min(len(code), reach)] {
		if i := int(in.value) - m.imports; in.op == opCall && i >= 0 {
			if goChecks.MatchString(m.functions[i].name) {
				return check
			} else if goCollector.MatchString(m.functions[i].name) {
				return plumbing
			}
		}
		if in.op >= opIf && in.op <= opCallIndirect && in.op != opEnd {
			break
		}
	}
	return written
}

// weighingCode returns, by function, the prologues that let the host ask how much of Go's heap is live. The size
// of the memory would not tell: a heap holds megabytes of garbage before its first collection.
func (m *rewriter) weighingCode() map[int][]byte {
	named := func(suffix string) int {
		return slices.IndexFunc(m.functions, func(f function) bool { return strings.HasSuffix("/"+f.name, "/"+suffix) })
	}
	handle, collect, marked := named("mediator/driver/guest.(*server).handle"), named("runtime.GC"), named("runtime.(*gcControllerState).resetLive")
	if m.Weighs = m.IsGo && min(handle, collect, marked) >= 0; !m.Weighs {
		return nil
	}
	// Local 0 is zero when a function is called, rather than resumed. The handler, if asked to, jumps to the
	// collector in place of its own work, which it can since neither has a result.
	var jump, note writer
	jump.get(0).op(opI32Eqz, opIf, emptyBlock).logStart().access(opI32Load, askedAt).op(opIf, emptyBlock)
	jump.logStart().i32(0).access(opI32Store, askedAt).i32(0).call(m.imports+collect).op(opReturn, opEnd, opEnd)
	// The collector tells its controller what it has marked. That argument is on the stack, after the return address and the receiver.
	note.get(0).op(opI32Eqz, opIf, emptyBlock).logStart().op(opGlobalGet, 0).access(opI64Load, 16).access(opI64Store, weightAt).op(opEnd)
	return map[int][]byte{handle: jump.bytes, marked: note.bytes}
}
