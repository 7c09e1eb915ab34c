package commitlog

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSegmentNumbersGoPast32Bits(t *testing.T) {
	const edge = 1 << 32
	directory, config := folderWith(nil), FolderConfig{SegmentBytes: 100}
	log := NewFolder(directory, config)
	require.NoError(t, log.begin(edge-2, 0))
	for i := 0; log.current != edge+2; i++ {
		require.Less(t, i, 10)
		store(t, log, Record{Kind: Start})
	}
	stored := recoveredFolder(t, directory, config).file.ledger.sequence
	records, summary, err := readFolder(directory)
	require.NoError(t, err)
	require.Len(t, records, int(stored))
	require.Equal(t, segmentName(edge+2), summary.Segment)

	contents := directory.contents()
	segment := contents[segmentName(edge)]
	requireFolderDamage(t, with(contents, edge, segment[:len(segment)-1]), edge, "cut short")
	requireFolderDamage(t, with(map[string][]byte{}, edge, segment[:headerBytes+1]), edge, "the segment before it is gone")

	log = recoveredFolder(t, directory, FolderConfig{MaxBytes: 1, SegmentBytes: 100})
	store(t, log, Record{Kind: Start}, Record{Kind: Start})
	require.Len(t, directory.files, 1, "the cap deletes the others")
}

func TestAClosedSegmentEndsWithItsLastRecord(t *testing.T) {
	directory := folderWith(nil)
	log := recoveredFolder(t, directory, FolderConfig{})
	store(t, log, Record{Kind: Start}, Record{Kind: Intent})
	store(t, log, Record{Kind: Intent})
	require.Greater(t, directory.bytes(), int64(zeroFillBytes))
	require.NoError(t, log.Close())
	require.Less(t, directory.bytes(), int64(4096))
}

func TestARecordAt64KiB(t *testing.T) {
	const edge = 1 << 16
	var records []Record
	for range edge / 4096 {
		records = append(records, Record{Kind: Intent, Side: make([]byte, 3900)})
	}
	// The escapes depend on the hash, so it may take a few tries to end on the edge.
	last := &records[len(records)-1]
	for data, _ := written(t, records); len(data) != edge; data, _ = written(t, records) {
		last.Request, last.Side = last.Request+1, make([]byte, len(last.Side)+edge-len(data))
		require.Less(t, last.Request, uint64(100))
	}
	data, _ := written(t, append(records, Record{Kind: Start}))
	require.EqualValues(t, len(records)+1, verified(t, data).Records)
	requireDamage(t, append(data, data[edge:]...), len(data), "stands where")
}

func TestRecoveryKeepsTheOnlySegmentWhateverTheCap(t *testing.T) {
	directory := folderWith(nil)
	store(t, recoveredFolder(t, directory, FolderConfig{}), history()...)
	inDoubt, err := NewFolder(directory, FolderConfig{MaxBytes: 1}).Recover()
	require.NoError(t, err)
	require.Equal(t, inDoubtAfter(len(history())), inDoubt)
}

func TestVerifyingAFolderThatIsNotThere(t *testing.T) {
	_, err := VerifyFolder(filepath.Join(t.TempDir(), "missing"))
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestVerifyingAFolderLeavesNoFileOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would close it
	openFiles := func() int {
		entries, err := os.ReadDir("/dev/fd")
		if err != nil {
			t.Skip(err)
		}
		return len(entries)
	}
	before := openFiles()
	for range 32 {
		_, err := VerifyFolder("testdata/v2")
		require.NoError(t, err)
	}
	require.Less(t, openFiles(), before+32/2)
}
