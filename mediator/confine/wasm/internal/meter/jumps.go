package meter

import (
	"bytes"
	"slices"
)

// Go compiles every jump as "set local 0 to n, and branch back to a loop whose br_table
// goes on to the end of block n". Taken as it stands, each would pay for all the code
// before it. Knowing n, a jump forward can branch straight there and pay nothing, and
// a jump back pays for what lies between.

// noteDispatch reports whether the br_table at the given byte is Go's dispatch table, and if so
// records its targets. That is when the loop so far consists of:
//
//	loop  block ... block  local.get 0  br_table
func (f *function) noteDispatch(at int, depths []int) bool {
	before, blocks := f.r.module[:at], 0
	before, found := bytes.CutSuffix(before, []byte{opLocalGet, 0})
	for ; found && blocks < len(f.labels)-1 && !f.label(blocks).isLoop; blocks++ {
		before, found = cutOpening(before, opBlock, f.label(blocks))
	}
	loop := f.label(blocks)
	if _, opened := cutOpening(before, opLoop, loop); !found || !opened || slices.Max(depths) >= blocks {
		return false
	}
	for _, depth := range depths {
		loop.targets = append(loop.targets, f.label(depth))
	}
	return true
}

// cutOpening takes off the instruction that opened l, if code ends with it.
func cutOpening(code []byte, op byte, l *label) ([]byte, bool) {
	code, found := bytes.CutSuffix(code, []byte{op, emptyBlock})
	return code, found && l.start == len(code)+1
}

// jump rewrites "local.set 0, br" after a constant.
func (f *function) jump(value uint32) {
	f.instruction(f.r.byte())
	f.r.byte()
	depth := f.depth()
	if targets := f.label(depth).targets; targets == nil {
		f.chargeBackBranch(depth)
	} else if target := targets[min(value, uint32(len(targets)-1))]; target.end == 0 {
		depth = len(f.labels) - 1 - target.index
	} else {
		f.chargeForCode(f.r.at - target.end)
	}
	f.out.indexed(opBr, depth)
}
