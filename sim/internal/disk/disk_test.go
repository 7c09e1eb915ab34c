package disk

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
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
		f.PowerCut(c.kept, c.zeroFill)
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
	require.ErrorIs(t, f.Sync(), errSync)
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
