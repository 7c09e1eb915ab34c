package syntax

import "math/bits"

// Opcodes is a set of opcodes.
type Opcodes [4]uint64

// MaxOpcode is the largest opcode.
const MaxOpcode = 0xff

// Has reports whether opcode is in the set.
func (s *Opcodes) Has(opcode uint64) bool { return has(s[:], opcode) }

// Lowest returns the smallest member of a set that has one.
func (s *Opcodes) Lowest() uint64 {
	word := 0
	for s[word] == 0 {
		word++
	}
	return uint64(64*word + bits.TrailingZeros64(s[word]))
}

// Statuses is a set of completion statuses, each SCT<<8 | SC.
type Statuses [32]uint64

// MaxStatus is the largest status.
const MaxStatus = 0x7ff

// Has reports whether status is in the set.
func (s *Statuses) Has(status uint16) bool { return has(s[:], uint64(status)) }

func has(set []uint64, n uint64) bool {
	return n/64 < uint64(len(set)) && set[n/64]>>(n%64)&1 != 0
}

func addRange(set []uint64, low, high uint64) {
	for n := low; n <= high; n++ {
		set[n/64] |= 1 << (n % 64)
	}
}

// VarSet is a set of Vars.
type VarSet uint64

// SetOf returns the set of the given Vars.
func SetOf(vars ...Var) (set VarSet) {
	for _, v := range vars {
		set |= 1 << v
	}
	return set
}

// Has reports whether v is in the set.
func (s VarSet) Has(v Var) bool { return s>>v&1 != 0 }

// Lowest returns the first member of a set that has one.
func (s VarSet) Lowest() Var { return Var(bits.TrailingZeros64(uint64(s))) }
