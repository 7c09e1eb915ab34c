package meter

import (
	"bytes"
	"strconv"
	"strings"
)

const (
	opUnreachable, opNop               = 0x00, 0x01
	opBlock, opLoop, opIf, opElse      = 0x02, 0x03, 0x04, 0x05
	opEnd                              = 0x0b
	opBr, opBrIf, opBrTable, opReturn  = 0x0c, 0x0d, 0x0e, 0x0f
	opCall, opCallIndirect             = 0x10, 0x11
	opDrop, opSelect                   = 0x1a, 0x1b
	opLocalGet, opLocalSet, opLocalTee = 0x20, 0x21, 0x22
	opGlobalGet, opGlobalSet           = 0x23, 0x24
	opFirstLoad, opLastStore           = 0x28, 0x3e
	opMemorySize, opMemoryGrow         = 0x3f, 0x40
	opI32Const, opI64Const             = 0x41, 0x42
	opF32Const, opF64Const             = 0x43, 0x44
	opFirstNumeric, opLastNumeric      = 0x45, 0xc4
	opI32Eqz, opI64LessSigned          = 0x45, 0x53
	opI64Sub, opI64ShiftRight          = 0x7d, 0x88
	opI64FromI32                       = 0xad
	opExtended                         = 0xfc

	// These follow opExtended.
	opLastSaturating, opMemoryCopy, opMemoryFill = 7, 10, 11

	emptyBlock = 0x40
)

// label is a block, a loop or an if.
type label struct {
	isLoop bool
	// index is its depth of nesting.
	index int
	// start is the offset just after its opcode in the original module. end is the offset after its
	// end, or 0 until that is reached.
	start, end int
	// targets, for a loop that only dispatches, has the block for each value of local 0, the default last.
	targets []*label
}

// function rewrites one body.
type function struct {
	*rewriter
	r      *reader
	out    writer
	labels []*label
	locals int
	// controlPoints counts blocks, branches and calls.
	controlPoints int
}

func (m *rewriter) readCode(r *reader) {
	if size := r.end - r.at; size > maxCodeBytes {
		r.refuse("the module has %d bytes of code, and the limit is %d", size, maxCodeBytes)
	}
	if r.count("functions", maxFunctions) != m.sections[functionSection].count {
		r.refuse("the module is malformed: its functions and their bodies differ in number")
	}
	f := function{rewriter: m}
	for i := len(m.Imports); i < len(m.functions); i++ {
		f.r = r.sized("function " + strconv.Itoa(i))
		f.rewrite(m.functions[i])
		m.sections[codeSection].add().sized(f.out)
	}
}

func (f *function) rewrite(signature Signature) {
	r := f.r
	size := r.end - r.at
	if size > maxFunctionBytes {
		r.refuse("a function has %d bytes, and the limit is %d", size, maxFunctionBytes)
	}
	f.out, f.labels, f.controlPoints = f.out[:0], append(f.labels[:0], &label{}), 0
	f.locals = strings.IndexByte(string(signature), ':')
	groups := r.count("locals", maxLocals)
	f.out.unsigned(groups)
	for range groups {
		count := r.count("more locals in a function", maxLocals-f.locals)
		f.locals += count
		f.out.unsigned(count)
		f.out.bytes(r.valueType())
	}
	f.chargeForCode(size)
	for len(f.labels) > 0 {
		f.instruction(r.byte())
	}
	r.finish()
	f.checkComplexity()
}

// checkComplexity refuses small code that would be huge once compiled. The compiler
// tracks every variable across every branch and call, and takes quadratic time in the blocks.
func (f *function) checkComplexity() {
	complexity := int64(f.locals+f.MutableGlobals+f.controlPoints/16) * int64(f.controlPoints)
	if f.complexity += complexity; complexity > maxFunctionComplexity || f.complexity > maxModuleComplexity {
		f.r.refuse("the module is too complex to compile: it has too many branches, calls and variables; split its long functions")
	}
}

func (f *function) instruction(op byte) {
	r, w := f.r, &f.out
	switch op {
	case opUnreachable, opNop, opElse, opReturn, opDrop, opSelect:
		w.bytes(op)
	case opBlock, opLoop, opIf:
		f.open(op)
	case opEnd:
		f.label(0).end = r.at
		f.labels = f.labels[:len(f.labels)-1]
		w.bytes(op)
	case opBr, opBrIf:
		depth := f.depth()
		f.chargeBackBranch(depth)
		w.indexed(op, depth)
	case opBrTable:
		f.branchTable()
	case opCall:
		f.controlPoints++
		w.indexed(op, r.index("function", len(f.functions)))
	case opCallIndirect:
		f.controlPoints++
		w.indexed(op, r.index("type", len(f.types)))
		w.unsigned(r.index("table", 1))
	case opLocalGet, opLocalSet, opLocalTee:
		w.indexed(op, r.index("local", f.locals))
	case opGlobalGet, opGlobalSet:
		w.indexed(op, r.index("global", f.globals))
	case opMemorySize:
		w.indexed(op, r.index("memory", 1))
	case opMemoryGrow:
		f.charge(HostCallFuel)
		w.indexed(op, r.index("memory", 1))
	case opI32Const:
		value := r.signed32()
		w.bytes(op)
		w.signed(value)
		if bytes.HasPrefix(r.module[r.at:r.end], []byte{opLocalSet, 0, opBr}) {
			f.jump(uint32(value))
		}
	case opI64Const, opF32Const, opF64Const:
		copyConstant(w, r, op)
	case opExtended:
		f.extended(r.unsigned())
	default:
		switch {
		case op >= opFirstNumeric && op <= opLastNumeric:
			w.bytes(op)
		case op >= opFirstLoad && op <= opLastStore:
			w.indexed(op, r.index("alignment", 4))
			w.unsigned(int(r.unsigned()))
		default:
			r.unsupported("instruction", op)
		}
	}
}

func (f *function) open(op byte) {
	f.controlPoints++
	f.labels = append(f.labels, &label{isLoop: op == opLoop, index: len(f.labels), start: f.r.at})
	// A block's type is one byte, which reads as negative, or else the index of a function type.
	t := f.r.signed32()
	if code := byte(t) & 0x7f; t < -0x40 || t >= int64(len(f.types)) || t < 0 && code != emptyBlock && code < typeF64 {
		f.r.unsupported("block type", code)
	}
	f.out.bytes(op)
	f.out.signed(t)
}

// depth reads the label of a branch.
func (f *function) depth() int {
	f.controlPoints++
	return f.r.index("label", len(f.labels))
}

func (f *function) label(depth int) *label { return f.labels[len(f.labels)-1-depth] }

func (f *function) branchTable() {
	at := f.r.at - 1
	var depths []int // the default last
	for range f.r.count("labels in a table", 1<<16) + 1 {
		depths = append(depths, f.depth())
	}
	if f.noteDispatch(at, depths) {
		// Go begins every call with 0, and a test is cheaper than a table.
		f.out.bytes(opI32Eqz)
		f.out.indexed(opBrIf, depths[0])
		f.out.bytes(opLocalGet, 0)
	}
	f.chargeBackBranch(depths...)
	f.out.indexed(opBrTable, len(depths)-1)
	for _, depth := range depths {
		f.out.unsigned(depth)
	}
}

func (f *function) extended(op uint32) {
	switch {
	case op <= opLastSaturating:
		f.out.bytes(opExtended, byte(op))
	case op == opMemoryCopy:
		f.r.index("memory", 1)
		f.r.index("memory", 1)
		f.chargeForLength()
		f.out.bytes(opExtended, opMemoryCopy, 0, 0)
	case op == opMemoryFill:
		f.r.index("memory", 1)
		f.chargeForLength()
		f.out.bytes(opExtended, opMemoryFill, 0)
	default:
		f.r.unsupported("instruction 0xfc", byte(op))
	}
}
