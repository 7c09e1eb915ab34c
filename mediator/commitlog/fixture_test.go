package commitlog

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

var errInjected = errors.New("injected fault")

// fakeDisk is a Storage in memory that counts its calls and fails the chosen one.
type fakeDisk struct {
	data        []byte
	syncedBytes int

	writes, syncs, truncates int
	// failAt counts the calls that change something, from 1.
	failAt int
}

func diskWith(data []byte) *fakeDisk { return &fakeDisk{data: bytes.Clone(data)} }

func (d *fakeDisk) changes() int { return d.writes + d.syncs + d.truncates }

func (d *fakeDisk) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(d.data).ReadAt(p, offset)
}

func (d *fakeDisk) WriteAt(p []byte, offset int64) (n int, err error) {
	if d.writes++; d.changes() == d.failAt {
		p, err = p[:len(p)/2], errInjected
	}
	n = copy(d.data[offset:], p)
	d.data = append(d.data, p[n:]...)
	return len(p), err
}

func (d *fakeDisk) Truncate(size int64) error {
	if d.truncates++; d.changes() == d.failAt {
		return errInjected
	}
	d.data = d.data[:size]
	return nil
}

func (d *fakeDisk) Sync() error {
	if d.syncs++; d.changes() == d.failAt {
		return errInjected
	}
	d.syncedBytes = len(d.data)
	return nil
}

// history has every kind of record, bytes that need escaping, and an intent
// left in doubt by each of two mediators. It is what testdata/v1.commitlog holds.
func history() []Record {
	write := [64]byte{0: 0x01, 4: 1, 40: 100, 48: 7, 51: 0x40}
	read := [64]byte{0: 0x02, 4: 1, 40: flag, 41: escape, 48: 23}
	discard := [64]byte{0: 0x09, 4: 1, 44: 4}
	return []Record{
		{Sequence: 1, Kind: Start},
		{Sequence: 2, Kind: Intent, Request: 10, Command: write},
		{Sequence: 3, Kind: Intent, Request: 11, Command: read, Side: []byte{1: 0x10, 2: flag, 9: 0x20, 10: escape, 15: 0}},
		{Sequence: 4, Kind: Outcome, Request: 10, Intent: 2},
		{Sequence: 5, Kind: Start},
		{Sequence: 6, Kind: Intent, Request: 12, Command: write},
		{Sequence: 7, Kind: Intent, Request: 13, Command: discard, Side: []byte{4: 16, 8: 200, 15: 0}},
		{Sequence: 8, Kind: Intent, Request: 14},
		{Sequence: 9, Kind: Outcome, Request: 12, Intent: 6, Status: 0x280},
		{Sequence: 10, Kind: Dropped, Request: 14, Intent: 8},
	}
}

// openAfter[n] lists the intents that are open after n records of history.
var openAfter = [][]int{{}, {}, {2}, {2, 3}, {3}, {}, {6}, {6, 7}, {6, 7, 8}, {7, 8}, {7}}

func inDoubtAfter(n int) (intents []Record) {
	for _, sequence := range openAfter[n] {
		intents = append(intents, history()[sequence-1])
	}
	return intents
}

func recovered(t testing.TB, storage Storage, policy SyncPolicy) *File {
	log := New(storage, policy)
	_, err := log.Recover()
	require.NoError(t, err)
	return log
}

func verified(t testing.TB, data []byte) Summary {
	summary, err := Verify(bytes.NewReader(data))
	require.NoError(t, err)
	return summary
}

// written returns a log of the records. Its first n records end at ends[n].
func written(t testing.TB, records []Record) (data []byte, ends []int) {
	storage := &fakeDisk{}
	log := recovered(t, storage, SyncNever)
	ends = append(ends, len(storage.data))
	for _, record := range records {
		require.NoError(t, log.Append(&record))
		ends = append(ends, len(storage.data))
	}
	return storage.data, ends
}

// wholeRecords counts the records that end within size bytes.
func wholeRecords(ends []int, size int) (n int) {
	for n+1 < len(ends) && ends[n+1] <= size {
		n++
	}
	return n
}

// frameWithHash frames a body with a good checksum and any hash.
func frameWithHash(body []byte, hash Hash) []byte {
	return appendFrame(nil, appendChecksum(append(bytes.Clone(body), hash[:]...)))
}

// chainedLog makes a log of any bodies, with a good chain.
func chainedLog(bodies ...[]byte) []byte {
	data, links := bytes.Clone(header), chain{head: headerHash}
	for _, body := range bodies {
		links.head = links.next(body)
		data = append(data, frameWithHash(body, links.head)...)
	}
	return data
}

func readAll(t testing.TB, source io.Reader) (records []Record) {
	for reader := NewReader(source); ; {
		record, err := reader.Next()
		if err == io.EOF {
			return records
		}
		require.NoError(t, err)
		records = append(records, *record)
		records[len(records)-1].Side = bytes.Clone(record.Side)
	}
}

// requireRefused requires that Verify and Recover refuse data with the same error, and change nothing.
func requireRefused(t testing.TB, data []byte) error {
	t.Helper()
	_, want := Verify(bytes.NewReader(data))
	require.Error(t, want)
	storage := diskWith(data)
	log := New(storage, SyncAlways)
	_, err := log.Recover()
	require.Equal(t, want, err)
	require.Equal(t, want, log.Append(&Record{Kind: Start}))
	require.NoError(t, log.Close())
	require.Zero(t, storage.changes())
	return err
}

func requireDamage(t testing.TB, data []byte, offset int, reason string) {
	t.Helper()
	var damage *DamageError
	require.ErrorAs(t, requireRefused(t, data), &damage)
	require.EqualValues(t, offset, damage.Offset)
	require.Contains(t, damage.Reason, reason)
}
