package commitlog

import (
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// forEachLog gives test a way to start one mediator after another on a log.
func forEachLog(t *testing.T, test func(t *testing.T, restart func() (Log, []Record))) {
	var memory Memory
	var storage fakeDisk
	directory := folderWith(nil)
	for name, open := range map[string]func() Log{
		"memory": func() Log { return &memory },
		"file":   func() Log { return New(&storage, SyncAlways) },
		"folder": func() Log { return NewFolder(directory, FolderConfig{Policy: SyncNever}) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func() (Log, []Record) {
				log := open()
				inDoubt, err := log.Recover()
				require.NoError(t, err)
				return log, inDoubt
			})
		})
	}
}

func TestRestartAfterEveryRecord(t *testing.T) {
	forEachLog(t, func(t *testing.T, restart func() (Log, []Record)) {
		log, inDoubt := restart()
		found := [][]Record{inDoubt}
		for i, record := range history() {
			record.Sequence = 0
			require.NoError(t, log.Append(&record))
			require.EqualValues(t, i+1, record.Sequence)
			clear(record.Side)
			log, inDoubt = restart()
			found = append(found, inDoubt)
		}
		// Compared late, to show that later appends leave them alone.
		for n, inDoubt := range found {
			require.Equal(t, inDoubtAfter(n), inDoubt)
		}
	})
}

func TestBadRecordFailsTheLogUntilRestart(t *testing.T) {
	forEachLog(t, func(t *testing.T, restart func() (Log, []Record)) {
		for _, bad := range []Record{
			{}, {Kind: Dropped + 1}, {Kind: Outcome, Intent: 1}, {Kind: Intent, Side: make([]byte, MaxSideBytes+1)},
		} {
			log, inDoubt := restart()
			require.Empty(t, inDoubt)
			err := log.Append(&bad)
			require.ErrorContains(t, err, "record 1 ")
			require.Equal(t, err, log.Append(&Record{Kind: Start}))
		}
	})
}

func TestLimits(t *testing.T) {
	forEachLog(t, func(t *testing.T, restart func() (Log, []Record)) {
		log, _ := restart()
		largest := largestIntent()
		require.NoError(t, log.Append(&largest))
		for range MaxOpenIntents - 1 {
			require.NoError(t, log.Append(&Record{Kind: Intent}))
		}
		require.ErrorContains(t, log.Append(&Record{Kind: Intent}), "limit of 4096 open intents")
		_, inDoubt := restart()
		require.Len(t, inDoubt, MaxOpenIntents)
		require.Equal(t, largest, inDoubt[0])
	})
}

func TestAppendDoesNotAllocate(t *testing.T) {
	for _, log := range []Log{&Memory{}, recovered(t, discardStorage{}, SyncAlways), recoveredFolder(t, discardFolder{}, FolderConfig{})} {
		command := commandLogger(t, log, 64)
		require.Zero(t, testing.AllocsPerRun(1000, command))
	}
}

func TestWhatEachPolicySyncs(t *testing.T) {
	for _, c := range []struct {
		name   string
		policy SyncPolicy
		synced []Kind
	}{
		{"always", 0, []Kind{Start, Intent, Outcome, Dropped}},
		{"intents", SyncIntents, []Kind{Start, Intent}},
		{"never", SyncNever, nil},
	} {
		parsed, err := ParseSyncPolicy(c.name)
		require.NoError(t, err)
		require.Equal(t, c.policy, parsed)
		require.Equal(t, c.name, c.policy.String())

		storage := &fakeDisk{}
		log := recovered(t, storage, c.policy)
		for i, record := range history() {
			require.NoError(t, log.Append(&record))
			require.Equal(t, 1+i+1, storage.writes, "one write for the header, one a record")
			require.Equal(t, slices.Contains(c.synced, record.Kind), storage.syncedBytes == len(storage.data))
		}
		require.NoError(t, log.Close())
		require.Equal(t, len(storage.data), storage.syncedBytes)
		require.ErrorIs(t, log.Append(&Record{Kind: Start}), errClosed)
	}
	_, err := ParseSyncPolicy("sometimes")
	require.ErrorContains(t, err, `"sometimes": want always, intents, writes or never`)
	require.Equal(t, "SyncPolicy(4)", SyncPolicy(4).String())
}

func TestFailureOfEveryStorageCall(t *testing.T) {
	// Recovery makes two calls from either start, and each record two more.
	for _, start := range [][]byte{nil, slices.Concat(header, []byte("torn"))} {
		for failAt := 1; failAt <= 2+2*len(history()); failAt++ {
			storage := diskWith(start)
			storage.failAt = failAt
			log := New(storage, SyncAlways)
			_, err := log.Recover()
			appended := 0
			for records := history(); err == nil; {
				if err = log.Append(&records[appended]); err == nil {
					appended++
				}
			}
			require.ErrorIs(t, err, errInjected)
			require.Equal(t, max(0, failAt-3)/2, appended)

			require.Equal(t, err, log.Append(&Record{Kind: Start}))
			_, again := log.Recover()
			require.Equal(t, err, again)
			require.NoError(t, log.Close())
			require.Equal(t, failAt, storage.changes(), "the log went on after a failure")

			requireTorn(t, storage.data[:storage.syncedBytes], appended)
			requireTorn(t, storage.data, max(0, failAt-2)/2)
		}
	}
}

func TestAppendBeforeRecoverWritesNothing(t *testing.T) {
	storage := &fakeDisk{}
	require.ErrorIs(t, New(storage, SyncAlways).Append(&Record{Kind: Start}), errNotRecovered)
	require.Zero(t, storage.changes())
}

type shortWriter struct{ discardStorage }

func (shortWriter) WriteAt(p []byte, _ int64) (int, error) { return len(p) - 1, nil }

func TestShortWriteFails(t *testing.T) {
	_, err := New(shortWriter{}, SyncAlways).Recover()
	require.ErrorIs(t, err, io.ErrShortWrite)
}

// unreadable is a disk whose reads fail where its data end.
type unreadable struct{ *fakeDisk }

func (u unreadable) ReadAt(p []byte, offset int64) (int, error) {
	n, _ := u.fakeDisk.ReadAt(p, offset)
	return n, errInjected
}

func TestReadErrorIsNoTornTail(t *testing.T) {
	data, _ := written(t, history())
	for size := range data {
		storage := diskWith(data[:size])
		_, err := New(unreadable{storage}, SyncAlways).Recover()
		require.ErrorIs(t, err, errInjected)
		require.Zero(t, storage.changes())
	}
}
