package check

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/sim/trace"
	"github.com/stretchr/testify/require"
)

func literalBytes(t *testing.T, text string) []byte {
	raw, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	require.NoError(t, err)
	return raw
}

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		name, raw string
		want      command
	}{
		{"write with FUA past 2^32", `
			01003412 07000000 00000000 00000000  00000000 00000000 00120000 01000000
			00300000 02000000 64000000 01000000  07000040 00000000 00000000 00000000`,
			command{opcode: opWrite, id: 0x1234, namespace: 7, prp1: 0x1_0000_1200, prp2: 0x2_0000_3000, lba: 1<<32 + 100, blocks: 8, fua: true}},
		{"longest read, with the bits beside FUA", `
			0200feff 04030201 00000000 00000000  00000000 00000000 00100000 00000000
			00000000 00000000 08070605 04030201  ffffffbf 00000000 00000000 00000000`,
			command{opcode: opRead, id: 0xfffe, namespace: 0x01020304, prp1: 0x1000, lba: 0x0102030405060708, blocks: 65536}},
		{"write zeroes of one block", `
			08000100 01000000 00000000 00000000  00000000 00000000 00000000 00000000
			00000000 00000000 05000000 00000000  00000000 00000000 00000000 00000000`,
			command{opcode: opWriteZeroes, id: 1, namespace: 1, lba: 5, blocks: 1}},
		{"flush, which names no blocks", `
			00000200 01000000 00000000 00000000  00000000 00000000 00000000 00000000
			00000000 00000000 05000000 00000000  07000040 00000000 00000000 00000000`,
			command{opcode: opFlush, id: 2, namespace: 1}},
		{"discard of 256 ranges", `
			09000300 01000000 00000000 00000000  00000000 00000000 00500000 00000000
			00000000 00000000 ff000000 04000000  00000000 00000000 00000000 00000000`,
			command{opcode: opDiscard, id: 3, namespace: 1, prp1: 0x5000, ranges: 256, deallocate: true}},
	} {
		require.Equal(t, c.want, decode((*trace.Command)(literalBytes(t, c.raw))), c.name)
	}
}

func TestDiscardRange(t *testing.T) {
	side := literalBytes(t, `ffffffff 08000000 64000000 00000000  00000000 ffffffff 00000000 01000000  00000000 01000000`)
	for i, want := range [][2]uint64{{0, 0}, {100, 8}, {1 << 32, 1<<32 - 1}, {0, 0}} {
		lba, blocks := discardRange(side, i-1)
		require.Equal(t, want, [2]uint64{uint64(lba), uint64(blocks)}, "range %d", i-1)
	}
}
