package payload

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/sim/trace"
)

func stamped(execution uint64, writer trace.RequestID, lba trace.LBA, blocks int) []byte {
	data := make([]byte, 512*blocks)
	Stamper{execution, 512}.Stamp(data, writer, lba)
	return data
}

func TestStampsTellBlocksApart(t *testing.T) {
	stamp := func(blocks trace.Blocks, writer trace.RequestID, lba trace.LBA) trace.Run {
		return trace.Run{Blocks: blocks, Content: trace.Stamp, Writer: writer, LBA: lba}
	}
	unknown := []trace.Run{{Blocks: 1, Content: trace.Unknown}}
	own := stamped(1, 7, 100, 3)
	for _, c := range []struct {
		name string
		data []byte
		want []trace.Run
	}{
		{"whole", own, []trace.Run{stamp(3, 7, 100)}},
		{"reordered", slices.Concat(own[512:], own[:512]), []trace.Run{stamp(2, 7, 101), stamp(1, 7, 100)}},
		{"two writers", slices.Concat(own, stamped(1, 8, 103, 1)), []trace.Run{stamp(3, 7, 100), stamp(1, 8, 103)}},
		{"torn", slices.Concat(own[:256], stamped(1, 8, 100, 1)[256:]), unknown},
		{"shifted by a dword", own[4:516], unknown},
		{"shifted by a stamp", own[stampBytes:][:512], unknown},
		{"last bit wrong", slices.Concat(own[:511], []byte{1}), unknown},
		{"another execution", stamped(2, 7, 100, 1), unknown},
		{"never filled", canary[:512], unknown},
		{"zeros and ones", slices.Concat(make([]byte, 1024), bytes.Repeat([]byte{0xff}, 512)),
			[]trace.Run{{Blocks: 2, Content: trace.Zeros}, {Blocks: 1, Content: trace.Ones}}},
	} {
		assert.Equal(t, c.want, Stamper{1, 512}.AppendRuns(nil, c.data), c.name)
	}
}

func TestCanariesShowAnyStrayByte(t *testing.T) {
	const offset, length = 512, 2 * device.PageBytes
	b := new(Pool).Get(offset, length, false)
	b.Blank()
	for _, at := range []int{0, offset - 1, offset, offset + device.PageBytes, offset + length - 1, offset + length, 3*device.PageBytes - 1} {
		inData := at >= offset && at < offset+length
		b.Pages()[at]++
		assert.Equal(t, inData, b.CanariesAreWhole(), at)
		assert.Equal(t, !inData, b.IsBlank(), at)
		b.Pages()[at]--
	}
}

func TestPoolReusesAndScatters(t *testing.T) {
	var pool Pool
	first := pool.Get(0, 128*device.PageBytes, false)
	require.Len(t, first.Segments, 1)
	clear(first.Data)
	pool.Put(first)
	require.Zero(t, pool.LentBytes())

	second := pool.Get(4, 100*device.PageBytes, true)
	require.Same(t, first, second)
	require.True(t, second.CanariesAreWhole())
	require.Len(t, second.Segments, 26)
	require.Equal(t, second.Pages(), slices.Concat(second.Segments...))
}

// What a run is lent must not depend on what earlier runs left in the pool.
func TestAHugeBufferIsReusedAtTheSizeAskedFor(t *testing.T) {
	var pool Pool
	first := pool.Get(0, 400*device.PageBytes, false)
	pool.Put(first)

	smaller := pool.Get(0, 300*device.PageBytes, true)
	require.Same(t, first, smaller)
	require.Len(t, smaller.Pages(), 300*device.PageBytes)
	require.Equal(t, 300*device.PageBytes, pool.LentBytes())
	pool.Put(smaller)

	require.Len(t, pool.Get(0, 500*device.PageBytes, false).Data, 500*device.PageBytes)
}

func TestAnArenaGivesClearedPagesAgain(t *testing.T) {
	var arena Arena
	arena.NewPages(3)
	arena.Reset()
	first, second, beyond := arena.NewPages(1), arena.NewPages(2), arena.NewPages(1)
	first[0], second[0], beyond[0] = 1, 2, 3
	require.Equal(t, []byte{1, 2}, []byte{first[0], second[0]})
	arena.Reset()
	arena.NewPages(1)[7] = 1
	arena.Reset()
	again := arena.NewPages(4)
	require.True(t, device.IsPages(again) && &again[0] == &arena.memory[0])
	require.Equal(t, make([]byte, len(again)), again)
}
