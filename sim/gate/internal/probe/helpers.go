package probe

// helpers are the functions that are added to a module, after its own. Each has a type of its own.
type helpers struct {
	firstFunction, firstType int
	// made has the index of each, by the instruction that it stands for.
	made                   map[byte]int
	types, functions, code writer
}

// add returns the function that stands for op. It returns an i32, and has two more locals of that type after its parameters.
func (h *helpers) add(op byte, params []byte, write func(*writer)) int {
	if index, found := h.made[op]; found {
		return index
	}
	if h.made == nil {
		h.made = map[byte]int{}
	}
	h.types.op(typeFunction).sized(params).op(1, typeI32)
	h.functions.unsigned(h.firstType + len(h.made))
	body := new(writer).op(1, 2, typeI32)
	write(body)
	h.code.sized(body.op(opEnd).bytes)
	index := h.firstFunction + len(h.made)
	h.made[op] = index
	return index
}

// logStart pushes the address of the log.
func (w *writer) logStart() *writer {
	return w.op(opMemorySize, 0).i32(logPages).op(opI32Sub).i32(pageShift).op(opI32ShiftLeft)
}

// logging returns a function that takes two values and a site, logs them if there is room, and compares them as op does.
func (h *helpers) logging(op byte) int {
	const a, b, site, log, at = 0, 1, 2, 3, 4
	c := comparisonOf(op)
	return h.add(op, []byte{c.operand, c.operand, typeI32}, func(w *writer) {
		w.logStart().op(opLocalTee, log).access(opI32Load, usedAt).op(opLocalTee, at).i32(maxUsedBytes).op(opI32Below, opIf, emptyBlock)
		w.get(log).get(at).i32(recordBytes).op(opI32Add).access(opI32Store, usedAt)
		w.get(log).get(at).op(opI32Add, opLocalTee, at).get(site).access(opI32Store, recordsAt)
		w.get(at).get(a).op(c.widen...).access(opI64Store, recordsAt+8)
		w.get(at).get(b).op(c.widen...).access(opI64Store, recordsAt+16).op(opEnd)
		if w.get(a); op != opBrTable {
			w.get(b).op(op)
		}
	})
}

// grow returns a function that grows the memory, moves the log to the new top, and gives the module the place that it had.
func (h *helpers) grow() int {
	const pages, old = 0, 1
	return h.add(opMemoryGrow, []byte{typeI32}, func(w *writer) {
		w.logStart().op(opLocalSet, old)
		w.get(pages).op(opMemoryGrow, 0).i32(-1).op(opI32Eq, opIf, emptyBlock).i32(-1).op(opReturn, opEnd)
		w.logStart().get(old).i32(LogBytes).op(opExtended, opMemoryCopy, 0, 0)
		w.get(old).i32(0).get(pages).i32(pageShift).op(opI32ShiftLeft, opExtended, opMemoryFill, 0)
		w.op(opMemorySize, 0).get(pages).op(opI32Sub).i32(logPages).op(opI32Sub)
	})
}
