package disk

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

func create(t *testing.T, f *Folder, name string, synced []byte) commitlog.Storage {
	file, err := f.Create(name)
	require.NoError(t, err)
	_, err = file.WriteAt(synced, 0)
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	return file
}

func TestALostSectorReadsAsItDidAtTheLastSync(t *testing.T) {
	run := func(b byte, count int) string { return string(bytes.Repeat([]byte{b}, count)) }
	for _, c := range []struct {
		name      string
		keptBytes int
		zeroFill  bool
		holes     uint64
		want      string
	}{
		{"all is lost", 0, false, 0, run('a', 100) + run(0, 500)},
		{"but for the length", 0, true, 0, run('a', 100) + run(0, 1000)},
		{"some is kept", 600, false, 0, run('a', 100) + run('b', 600)},
		{"a hole spares what was synced", 1000, false, 0b101, run('a', 100) + run(0, 412) + run('b', 512) + run(0, 76)},
	} {
		var f Folder
		file := create(t, &f, "1", []byte(run('a', 100)+run(0, 500)))
		require.NoError(t, f.Sync())
		_, err := file.WriteAt([]byte(run('b', 1000)), 100)
		require.NoError(t, err)
		holed := f.PowerCut(c.keptBytes, c.zeroFill, c.holes, 0)
		require.Equal(t, c.want, string(f.Files()[0].Bytes()), c.name)
		require.Equal(t, c.holes != 0, len(holed) == 1, c.name)
	}
}

func TestAPowerCutMayUndoEachChangeThatWasNotSynced(t *testing.T) {
	for kept, want := range []map[string]int64{
		0b000: {"1": 3, "2": 3}, 0b001: {"2": 3}, 0b010: {"1": 3, "2": 3, "3": 3}, 0b100: {"1": 3, "2": 1}, 0b111: {"2": 1, "3": 3},
	} {
		var f Folder
		create(t, &f, "1", []byte("one"))
		second := create(t, &f, "2", []byte("two"))
		require.NoError(t, f.Sync())
		require.NoError(t, f.Remove("1"))
		create(t, &f, "3", []byte("new"))
		require.NoError(t, second.Truncate(1))
		_, changes := f.Unsynced()
		require.Equal(t, 3, changes)

		f.PowerCut(0, false, 0, uint64(kept))
		if got, _ := f.List(); want != nil {
			require.Equal(t, want, got, "%03b", kept)
		}
	}
}
