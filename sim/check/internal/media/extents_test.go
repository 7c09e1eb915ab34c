package media

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestExtentsAgreeWithAnArray(t *testing.T) {
	const blocks = 20 * pageEdges
	random := rand.New(rand.NewPCG(1, 2))
	var m Media
	for range 3 {
		m.Reset(trace.Zeros, 0)
		want := make([]Value, blocks)
		for lba := range want {
			want[lba].Content = trace.Zeros
		}
		for writer := range trace.RequestID(1000) {
			span := NewSpan(trace.LBA(random.IntN(blocks-8)), trace.Blocks(random.IntN(8)))
			value := Value{Content: trace.Stamp, Writer: writer}
			m.Write(span, Version{Value: value}, false)
			for lba := span.First; lba < span.End; lba++ {
				want[lba] = value
			}
		}
		for _, lba := range random.Perm(blocks) {
			var allowed []Version
			m.Read(NewSpan(trace.LBA(lba), 1), Value{Content: trace.Ones}, 0, func(misread Misread) { allowed = misread.Allowed })
			require.Len(t, allowed, 1)
			require.Equal(t, want[lba], allowed[0].Value, "LBA %d", lba)
		}
	}
}

func TestMemoryFollowsBlocksAndNotCommands(t *testing.T) {
	for cuts := range 2 {
		var m Media
		m.Reset(trace.Zeros, cuts)
		for at := 1; at < 10000; at += 2 {
			m.Write(NewSpan(5, 1<<33), Version{Value: Value{Content: trace.Stamp, Writer: trace.RequestID(at)}, At: at}, false)
			if cuts > 0 {
				m.Flush(at + 1)
			}
		}
		require.Len(t, m.extents.blocks, 3)
		for _, b := range m.extents.blocks {
			require.LessOrEqual(t, len(b.current)+len(b.lost), 2)
		}
	}
}
