package probe

import "encoding/binary"

const (
	opBlock, opLoop, opIf, opElse, opEnd       = 0x02, 0x03, 0x04, 0x05, 0x0b
	opBr, opBrIf, opBrTable, opReturn          = 0x0c, 0x0d, 0x0e, 0x0f
	opCall, opCallIndirect, opSelect           = 0x10, 0x11, 0x1b
	opLocalGet, opLocalSet, opLocalTee         = 0x20, 0x21, 0x22
	opGlobalGet, opGlobalSet                   = 0x23, 0x24
	opI32Load, opI64Load                       = 0x28, 0x29
	opI32Store, opI64Store, opLastStore        = 0x36, 0x37, 0x3e
	opMemorySize, opMemoryGrow                 = 0x3f, 0x40
	opI32Const, opI64Const                     = 0x41, 0x42
	opF32Const, opF64Const                     = 0x43, 0x44
	opI32Eqz, opI32Eq, opI32Ne, opI32Below     = 0x45, 0x46, 0x47, 0x49
	opI64Eqz, opI64Eq                          = 0x50, 0x51
	opF32Eq, opF64Eq, opLastComparison         = 0x5b, 0x61, 0x66
	opI32Add, opI32Sub, opI32ShiftLeft         = 0x6a, 0x6b, 0x74
	opI32Wrap, opI64FromSigned, opI64FromI32   = 0xa7, 0xac, 0xad
	opF64FromF32, opF64Bits                    = 0xbb, 0xbd
	opExtended, opMemoryCopy, opMemoryFill     = 0xfc, 10, 11
	typeI32, typeI64, typeF32, typeF64         = 0x7f, 0x7e, 0x7d, 0x7c
	typeFunction, emptyBlock                   = 0x60, 0x40
	customSection, typeSection, importSection  = 0, 1, 2
	functionSection, memorySection             = 3, 5
	codeSection, dataSection, functionNamesTag = 10, 11, 1

	headerBytes = 8
	pageShift   = 16
)

// reader takes bytes from the front of a part of a module. It panics past the end, which [Instrument] makes an error.
type reader []byte

func (r *reader) take(n int) []byte {
	taken := (*r)[:n:len(*r)]
	*r = (*r)[n:]
	return taken
}

func (r *reader) byte() byte    { return r.take(1)[0] }
func (r *reader) sized() reader { return r.take(r.unsigned()) }

func (r *reader) unsigned() int {
	value, size := binary.Uvarint(*r)
	r.take(max(size, 1))
	return int(uint32(value))
}

func (r *reader) signed() (value int64) {
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if value |= int64(b&0x7f) << shift; b < 0x80 {
			unused := max(64-shift-7, 0)
			return value << unused >> unused
		}
	}
}

// instruction is one of a function's. value is its first immediate, and labels are those of a br_table, the default last.
type instruction struct {
	op     byte
	value  int64
	labels []int
	bytes  []byte
}

func (r *reader) instruction() instruction {
	start := *r
	in := instruction{op: r.byte()}
	switch op := in.op; {
	case op >= opBlock && op <= opIf, op == opI32Const, op == opI64Const:
		in.value = r.signed()
	case op == opBr, op == opBrIf, op == opCall, op >= opLocalGet && op <= opGlobalSet, op == opMemorySize, op == opMemoryGrow:
		in.value = int64(r.unsigned())
	case op == opCallIndirect, op >= opI32Load && op <= opLastStore:
		r.unsigned()
		r.unsigned()
	case op == opBrTable:
		for range r.unsigned() + 1 {
			in.labels = append(in.labels, r.unsigned())
		}
	case op == opF32Const:
		r.take(4)
	case op == opF64Const:
		in.value = int64(le.Uint64(r.take(8)))
	case op == opExtended:
		switch r.unsigned() {
		case opMemoryCopy:
			r.unsigned()
			r.unsigned()
		case opMemoryFill:
			r.unsigned()
		}
	}
	in.bytes = start[:len(start)-len(*r)]
	return in
}

// writer builds a part of a module. Its methods chain, so that a line of code reads as wasm's text does.
type writer struct{ bytes []byte }

func (w *writer) op(b ...byte) *writer {
	w.bytes = append(w.bytes, b...)
	return w
}

func (w *writer) unsigned(n int) *writer {
	w.bytes = binary.AppendUvarint(w.bytes, uint64(n))
	return w
}

func (w *writer) i32(n int) *writer {
	for w.op(opI32Const); n < -64 || n > 63; n >>= 7 {
		w.op(byte(n) | 0x80)
	}
	return w.op(byte(n) & 0x7f)
}

func (w *writer) sized(b []byte) *writer             { return w.unsigned(len(b)).op(b...) }
func (w *writer) get(local byte) *writer             { return w.op(opLocalGet, local) }
func (w *writer) call(function int) *writer          { return w.op(opCall).unsigned(function) }
func (w *writer) access(op byte, offset int) *writer { return w.op(op, 0).unsigned(offset) }
