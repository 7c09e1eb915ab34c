package adapter_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

// FuzzCompletionQueue writes raw entries into the ring. Poll must return, bit for bit,
// those of the new phase and no others, and acknowledge each once.
func FuzzCompletionQueue(f *testing.F) {
	fresh, old := nvme.Completion{0: 0xaa, 12: 7, 14: 1}, nvme.Completion{15: 0xff}
	f.Add(uint8(0), slices.Concat(fresh[:], old[:], fresh[:], fresh[:], old[:], old[:], fresh[:]))
	f.Fuzz(func(t *testing.T, depth uint8, entries []byte) {
		bus := newBus(t, model.Config{Manual: true})
		a, size := bus.mustOpen(t, 1+int(depth%8)), 2+int(depth%8)
		ring := bus.mappings[4]
		for taken := 0; len(entries) >= nvme.CompletionBytes; entries = entries[nvme.CompletionBytes:] {
			entry := nvme.Completion(entries)
			copy(ring[taken%size*nvme.CompletionBytes:], entry[:])
			bus.calls = nil
			got, ok := a.Poll()
			require.Equal(t, int(entry[14]%2) != taken/size%2, ok, "entry %x, after %d", entry, taken)
			if !ok {
				require.Zero(t, got)
				require.Empty(t, bus.calls)
				continue
			}
			taken++
			require.Equal(t, entry, got)
			require.Equal(t, []string{"write 100c=" + string(rune('0'+taken%size))}, bus.calls)
		}
	})
}

// FuzzIdentify changes what the controller says of itself: bits of CAP, and bytes of one
// Identify structure, each given as a place and a value. Open must refuse it and
// leave nothing mapped, or state a geometry that the mediator can rely on.
func FuzzIdentify(f *testing.F) {
	f.Add(uint8(0), []byte{}, uint64(0))
	f.Add(uint8(0), []byte("\x4d\x00\xff"), uint64(0x7e))          // MDTS, MQES
	f.Add(uint8(1), []byte("\x82\x00\x0c"), uint64(0))             // LBADS
	f.Add(uint8(1), []byte("\x1a\x00\x0f"), uint64(0))             // FLBAS
	f.Add(uint8(2), []byte("\x01\x00\xff\x03\x00\x01"), uint64(0)) // WZSL, DMRL
	f.Fuzz(func(t *testing.T, structure uint8, changes []byte, capabilityFlips uint64) {
		const depth = 8
		bus := newBus(t, model.Config{})
		bus.patch = patch{[]uint32{nvme.CNSController, nvme.CNSNamespace, nvme.CNSLimits}[structure%3], map[int]byte{}}
		for ; len(changes) >= 3; changes = changes[3:] {
			bus.patch.bytes[int(binary.LittleEndian.Uint16(changes))%nvme.IdentifyBytes] = changes[2]
		}
		bus.flip[nvme.RegCAP], bus.flip[nvme.RegCAP+4] = uint32(capabilityFlips), uint32(capabilityFlips>>32)
		a, err := bus.open(depth)
		if err != nil {
			require.Zero(t, bus.live, "mappings are left after: %v", err)
			return
		}
		g := a.Geometry()
		require.Contains(t, []int{512, 1024, 2048, 4096}, g.BlockBytes)
		require.True(t, g.Capacity > 0 && g.AtomicBlocks > 0 && g.Depth >= 1 && g.Depth <= depth, "%+v", g)
		require.True(t, g.MaxTransfer > 0 && g.MaxTransfer <= nvme.Blocks(1024*device.PageBytes/g.BlockBytes), "%+v", g)
		require.True(t, g.MaxZeroes <= nvme.MaxCommandBlocks && g.MaxDiscard <= nvme.MaxRanges*nvme.MaxRangeBlocks, "%+v", g)
		require.NoError(t, a.Close())
		require.Zero(t, bus.live)
	})
}
