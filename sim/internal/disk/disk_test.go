package disk

import (
	"bytes"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/choice"
)

func appendText(f *File, text string) (int, error) {
	return f.WriteAt([]byte(text), int64(len(f.Bytes())))
}

func syncedThenNot(t *testing.T) *File {
	f := new(File)
	_, err := appendText(f, "safe")
	require.NoError(t, err)
	require.NoError(t, f.Sync())
	_, err = appendText(f, "tail")
	require.NoError(t, err)
	return f
}

func TestPowerCutTakesOnlyUnsyncedBytes(t *testing.T) {
	for _, c := range []struct {
		kept     int
		zeroFill bool
		want     string
	}{{0, false, "safe"}, {2, false, "safeta"}, {99, false, "safetail"}, {1, true, "safet\x00\x00\x00"}} {
		f := syncedThenNot(t)
		f.PowerCut(c.kept, c.zeroFill, 0)
		require.Equal(t, c.want, string(f.Bytes()))
		require.Zero(t, f.UnsyncedBytes())
	}
}

func TestFailedWriteAndSync(t *testing.T) {
	f := syncedThenNot(t)
	f.OnWrite = func(int) (int, bool) { return 2, true }
	f.OnSync = func() bool { return true }
	n, err := appendText(f, "more")
	require.ErrorIs(t, err, errFull)
	require.Equal(t, 2, n)
	require.ErrorIs(t, f.Sync(), errIO)
	require.Equal(t, "safetailmo", string(f.Bytes()))
	require.Equal(t, 6, f.UnsyncedBytes())
}

func TestTruncatedBytesDoNotComeBack(t *testing.T) {
	f := syncedThenNot(t)
	require.NoError(t, f.Truncate(2))
	require.NoError(t, f.Truncate(4))
	into := make([]byte, 8)
	n, err := f.ReadAt(into, 0)
	require.ErrorIs(t, err, io.EOF)
	require.Equal(t, "sa\x00\x00", string(into[:n]))
	require.Equal(t, 2, f.UnsyncedBytes())
}

func TestASpilledFileHoldsWhatOneInMemoryDoes(t *testing.T) {
	source := choice.Seed(1)
	inMemory, spilling := new(File), &File{Spill: func(err error) { require.NoError(t, err) }}
	defer spilling.Reset()
	for _, f := range []*File{inMemory, spilling} {
		f.Replace(make([]byte, spillFromBytes))
		require.Nil(t, f.spilled)
		_, err := appendText(f, "x")
		require.NoError(t, err)
	}
	for range 60 {
		data := bytes.Repeat([]byte{byte(source.Uint64())}, source.Between(1, spillBytes/2))
		at, action := inMemory.SizeBytes()-source.Between(0, min(inMemory.SizeBytes(), choice.Pick(&source, 0, 0, 0, spillBytes))), source.Below(8)
		for _, f := range []*File{inMemory, spilling} {
			switch action {
			case 0:
				require.NoError(t, f.Sync())
			case 1:
				f.PowerCut(len(data), at%2 == 0, 0)
			default:
				_, err := f.WriteAt(data, int64(at))
				require.NoError(t, err)
			}
		}
		got, err := io.ReadAll(io.NewSectionReader(spilling, int64(at/2), math.MaxInt32))
		require.NoError(t, err)
		require.True(t, bytes.Equal(inMemory.Bytes()[min(at/2, inMemory.SizeBytes()):], got))
		require.LessOrEqual(t, len(spilling.tail), 2*spillBytes)
	}
	require.Positive(t, spilling.spilledBytes)
}

func TestAPowerCutCanLoseAnyUnsyncedSector(t *testing.T) {
	f := syncedThenNot(t)
	synced := f.SizeBytes() - f.UnsyncedBytes()
	_, err := appendText(f, strings.Repeat("x", 3*sectorBytes))
	require.NoError(t, err)
	want := bytes.Clone(f.Bytes())
	clear(want[synced:sectorBytes])
	clear(want[2*sectorBytes : 3*sectorBytes])
	require.True(t, f.PowerCut(math.MaxInt32, false, 0b101))
	require.Equal(t, want, f.Bytes())
	require.False(t, f.PowerCut(math.MaxInt32, false, math.MaxUint64), "all of it is durable by now")
}
