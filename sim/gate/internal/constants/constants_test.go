package constants

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImmediatesAreFound(t *testing.T) {
	// movabs $0x5eed1234abc, %rax; cmpq $0x12345678, 0x10(%rbx); cmp $0x25, %rdx; lea -0x30ddfbc0(%rax), %rcx
	x86 := "\x48\xb8\xbc\x4a\x23\xd1\xee\x05\x00\x00" + "\x48\x81\x7b\x10\x78\x56\x34\x12" + "\x48\x83\xfa\x25" + "\x48\x8d\x88\x40\x04\x22\xcf"
	assert.Subset(t, scanX86(nil, []byte(x86)), []uint64{0x5eed1234abc, 0x12345678, 37, 1<<64 - 0x30ddfbc0})
	// movz x1, #0x4abc; movk x1, #0xd123, lsl 16; cmp x0, #37
	arm := "\x81\x57\x89\xd2" + "\x61\x24\xba\xf2" + "\x1f\x94\x00\xf1"
	assert.Equal(t, []uint64{0xd1234abc, 37}, scanARM(nil, []byte(arm)))
}

func TestWhatIsNoExecutableHasNone(t *testing.T) {
	numbers, isGo := Of([]byte("\x7fELF and then nonsense"))
	assert.Empty(t, numbers)
	assert.False(t, isGo)
}
