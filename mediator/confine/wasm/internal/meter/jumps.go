package meter

import "bytes"

// Go compiles every jump as "set a local to n, and branch back to a loop whose
// br_table goes on to block n". Paying fuel for each would be dear, and so is the
// br_table. A jump to a block that has not ended yet can branch straight there.

// dispatch is a loop that begins: block ... block, local.get 0, br_table.
type dispatch struct {
	// targets has the block for each value of the local, the default last.
	targets []target
}

// target is a label's place in the stack, and its start to tell it from later ones there.
type target struct{ index, start int }

// noteDispatch looks at what came before the br_table that began at the given byte.
func (f *function) noteDispatch(at int, depths []int) {
	loop := len(f.labels) - 1
	for loop > 0 && !f.labels[loop].isLoop && at-f.labels[loop].start <= 2*(len(f.labels)-loop)+1 {
		loop--
	}
	blocks := len(f.labels) - 1 - loop
	if !f.labels[loop].isLoop || at-f.labels[loop].start != 2*blocks+3 {
		return
	}
	want := append([]byte{emptyBlock}, bytes.Repeat([]byte{opBlock, emptyBlock}, blocks)...)
	if !bytes.Equal(f.r.module[f.labels[loop].start:at], append(want, opLocalGet, 0)) {
		return
	}
	d := &dispatch{}
	for _, depth := range depths {
		if depth >= blocks {
			return
		}
		d.targets = append(d.targets, target{len(f.labels) - 1 - depth, f.label(depth).start})
	}
	f.labels[loop].dispatch = d
	// Every call begins with 0, and a test is cheaper than a table.
	f.out.bytes(opI32Eqz)
	f.out.indexed(opBrIf, depths[0])
	f.out.bytes(opLocalGet, 0)
}

// constantOrJump follows an i32.const.
func (f *function) constantOrJump() {
	r, w := f.r, &f.out
	value := r.signed32()
	w.bytes(opI32Const)
	w.signed(value)
	if !bytes.HasPrefix(r.module[r.at:r.end], []byte{opLocalSet, 0, opBr}) {
		return
	}
	f.instruction(r.byte())
	r.byte()
	depth := f.depth()
	if d := f.label(depth).dispatch; d != nil {
		t := d.targets[min(uint32(value), uint32(len(d.targets)-1))]
		if t.index < len(f.labels) && f.labels[t.index].start == t.start {
			depth = len(f.labels) - 1 - t.index
		}
	}
	f.burnGoingBack(depth)
	w.indexed(opBr, depth)
}
