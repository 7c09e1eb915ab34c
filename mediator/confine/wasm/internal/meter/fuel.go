package meter

// Code can only be run again by calling it or by branching back to it. So a call
// pays for the whole function, and a branch back for all that it passes over. That
// is an upper bound on the work done, and costs nothing on the way forward.

const (
	// HostCallFuel is the price of leaving the module's own code.
	HostCallFuel = 256
	// A unit buys 1<<bulkShift bytes copied or filled.
	bulkShift = 4
	// codeBytesPerUnit is how much code a unit pays for.
	codeBytesPerUnit = 128
)

// BulkFuel is the price of moving so many bytes.
func BulkFuel(bytes int) int64 { return int64(bytes >> bulkShift) }

// charge writes code that subtracts from the fuel, traps if that goes below zero, and leaves the
// stack as it was.
func (f *function) charge(units int64) {
	f.out.indexed(opGlobalGet, f.globals)
	f.out.bytes(opI64Const)
	f.out.signed(units)
	f.subtractAndCheck()
}

func (f *function) subtractAndCheck() {
	w, fuel := &f.out, f.globals
	w.bytes(opI64Sub)
	w.indexed(opGlobalSet, fuel)
	w.indexed(opGlobalGet, fuel)
	w.bytes(opI64Const, 0, opI64LessSigned, opIf, emptyBlock, opUnreachable, opEnd)
}

// chargeBackBranch charges for the longest backward jump among a branch's labels, whether or not
// it is taken.
func (f *function) chargeBackBranch(depths ...int) {
	back := f.r.at
	for _, depth := range depths {
		if l := f.label(depth); l.isLoop {
			back = min(back, l.start)
		}
	}
	if back < f.r.at {
		f.chargeForCode(f.r.at - back)
	}
}

// chargeForCode pays for so many bytes of code, and for setting up the locals.
func (f *function) chargeForCode(bytes int) { f.charge(int64(1 + (bytes+f.locals)/codeBytesPerUnit)) }

// chargeForLength pays for the length that is on top of the stack, and leaves it there.
func (f *function) chargeForLength() {
	w, fuel, scratch := &f.out, f.globals, f.globals+1
	w.indexed(opGlobalSet, scratch)
	w.indexed(opGlobalGet, scratch)
	w.indexed(opGlobalGet, fuel)
	w.indexed(opGlobalGet, scratch)
	w.bytes(opI64FromI32, opI64Const, bulkShift, opI64ShiftRight)
	f.subtractAndCheck()
}
