package media

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/check/internal/extents"
	"github.com/doorbell/doorbell/sim/trace"
)

func TestExtentsAgreeWithAnArray(t *testing.T) {
	const blocks = 2560
	random := rand.New(rand.NewPCG(1, 2))
	var m Media
	for range 3 {
		m.Reset(trace.Zeros)
		want := make([]Value, blocks)
		for lba := range want {
			want[lba].Content = trace.Zeros
		}
		for writer := range trace.RequestID(1000) {
			span := extents.NewSpan(trace.LBA(random.IntN(blocks-8)), trace.Blocks(random.IntN(8)))
			value := Value{Content: trace.Stamp, Writer: writer}
			if writer%2 == 0 {
				span, value = extents.NewSpan(span.First, min(20, trace.Blocks(blocks-span.First))), Value{Content: trace.Zeros}
			}
			if m.Write(span, Version{Value: value}, true); writer%100 == 0 {
				m.compact() // which merges the zeros
			}
			for lba := span.First; lba < span.End; lba++ {
				want[lba] = value
			}
		}
		for _, lba := range random.Perm(blocks) {
			var allowed []Version
			m.Read(extents.NewSpan(trace.LBA(lba), 1), Value{Content: trace.Ones}, 0, func(misread Misread) { allowed = misread.Allowed })
			require.Len(t, allowed, 1)
			require.Equal(t, want[lba], allowed[0].Value, "LBA %d", lba)
		}
	}
}

func TestMemoryFollowsBlocksAndNotCommands(t *testing.T) {
	for _, flushes := range []bool{true, false} {
		var m Media
		m.Reset(trace.Zeros)
		for at := 1; at < 10000; at += 2 {
			m.Write(extents.NewSpan(5, 1<<33), Version{Value: Value{Content: trace.Stamp, Writer: trace.RequestID(at)}, At: at}, false)
			if flushes {
				m.Flush(at + 1)
			}
		}
		require.Equal(t, 3, m.blocks.Len())
		limit := 2
		if !flushes {
			m.compact()
			limit = 18
		}
		for _, b := range m.blocks.Within(extents.Everywhere) {
			require.LessOrEqual(t, len(b.current)+len(b.lost), limit)
		}
	}
}

func TestCompactionKeepsWhatAPowerCutMayBringBack(t *testing.T) {
	const durable, late, last = 500, 7, 1000
	block := extents.NewSpan(0, 1)
	var m Media
	m.Reset(trace.Zeros)
	write := func(writer trace.RequestID, at int) {
		m.Write(block, Version{Value: Value{Content: trace.Stamp, Writer: writer}, At: at}, writer == durable)
	}
	for at := 10; at <= last; at++ {
		if write(trace.RequestID(at), at); at == 700 {
			write(late, at)
		}
		if at%100 == 0 {
			m.compact()
		}
	}
	m.Cut(last + 1)
	for writer := range trace.RequestID(last + 10) {
		allowed, snapshot := true, m.Snapshot(block)
		snapshot.Read(block, Value{Content: trace.Stamp, Writer: writer}, last+2, func(Misread) { allowed = false })
		require.Equal(t, writer == late || durable <= writer && writer <= last, allowed, "request %d", writer)
	}
}
