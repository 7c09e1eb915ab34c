package constants

import "encoding/binary"

var le = binary.LittleEndian

// scanX86 appends the immediates of moves, sums, masks, shifts and comparisons, and the displacements of lea, with which compilers subtract.
func scanX86(numbers []uint64, code []byte) []uint64 {
	const longest = 16
	code = append(code[:len(code):len(code)], make([]byte, longest)...)
	for i := 0; i < len(code)-longest; i++ {
		op, form := code[i], code[i+1]
		isWide, isShort := i > 0 && code[i-1]&0xf8 == 0x48, i > 0 && code[i-1] == 0x66 || i > 1 && code[i-2] == 0x66
		immediate := func(at int) uint64 {
			if isShort {
				return uint64(le.Uint16(code[at:]))
			}
			return uint64(int32(le.Uint32(code[at:])))
		}
		after := i + 1 + operandBytes(form, code[i+2])
		switch isCompare := form>>3&7 == 7; {
		case op&0xf8 == 0xb8 && isWide:
			numbers = append(numbers, le.Uint64(code[i+1:]))
			i += 8
		case op&0xf8 == 0xb8 && i > 0 && !takesForm(code[i-1]):
			numbers = append(numbers, uint64(le.Uint32(code[i+1:])))
		case op == 0x3d || op == 0x25 || op == 0x2d || op == 0x35 || op == 0x05 && isWide: // on the accumulator
			numbers = append(numbers, immediate(i+1))
		case op == 0x81, op == 0x69 && isWide:
			numbers = append(numbers, immediate(after))
		case op == 0x83 && isCompare, op == 0x80 && isCompare, op == 0xc1 && form>>3&5 == 5: // the last shifts to the right
			numbers = append(numbers, uint64(code[after]))
		case op == 0x3c:
			numbers = append(numbers, uint64(form))
		case op == 0x8d && form>>6 == 2 && code[after-1] >= 0x80:
			numbers = append(numbers, immediate(after-4))
		}
	}
	return numbers
}

// takesForm reports whether a byte is one of the commonest opcodes that a ModRM byte follows, which may look like an opcode itself.
func takesForm(op byte) bool { return op == 0x8b || op == 0x89 || op == 0x8d || op == 0x24 }

// operandBytes returns the length of a ModRM byte with its index and displacement.
func operandBytes(form, index byte) int {
	mode, base, size := form>>6, form&7, 1
	if mode != 3 && base == 4 {
		base, size = index&7, 2
	}
	switch {
	case mode == 1:
		return size + 1
	case mode == 2, mode == 0 && base == 5:
		return size + 4
	}
	return size
}

// scanARM appends what movz and movk put together, and the immediates of sums and comparisons.
func scanARM(numbers []uint64, code []byte) []uint64 {
	var latest [32]int // for each register, one more than the index of its number
	for ; len(code) >= 4; code = code[4:] {
		word := le.Uint32(code)
		register, shift := word&31, word>>21&3*16
		switch part := uint64(word>>5&0xffff) << shift; {
		case word&0x7f800000 == 0x52800000:
			numbers = append(numbers, part)
			latest[register] = len(numbers)
		case word&0x7f800000 == 0x72800000 && latest[register] > 0:
			number := &numbers[latest[register]-1]
			*number = *number&^(0xffff<<shift) | part
		case word&0x5f800000 == 0x51000000:
			numbers = append(numbers, uint64(word>>10&0xfff)<<(word>>22&1*12))
		}
	}
	return numbers
}
