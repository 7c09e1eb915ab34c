package commitlog

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// discardStorage is a Storage that is always empty.
type discardStorage struct{}

func (discardStorage) ReadAt([]byte, int64) (int, error)      { return 0, io.EOF }
func (discardStorage) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (discardStorage) Truncate(int64) error                   { return nil }
func (discardStorage) Sync() error                            { return nil }

// commandLogger returns a function that logs an intent and the outcome of the
// oldest, with eight commands outstanding.
func commandLogger(t testing.TB, log Log, sideBytes int) func() {
	intent, outcome := &Record{Kind: Intent, Side: make([]byte, sideBytes)}, &Record{Kind: Outcome}
	var open [8]uint64
	for i := range open {
		require.NoError(t, log.Append(intent))
		open[i] = intent.Sequence
	}
	oldest := 0
	return func() {
		outcome.Intent = open[oldest]
		if log.Append(outcome) != nil || log.Append(intent) != nil {
			t.Fatal("append failed")
		}
		open[oldest], oldest = intent.Sequence, (oldest+1)%len(open)
	}
}

func logOfCommands(t testing.TB, commands int) []byte {
	storage := &fakeDisk{}
	command := commandLogger(t, recovered(t, storage, SyncNever), 16)
	for range commands {
		command()
	}
	return storage.data
}

func BenchmarkAppend(b *testing.B) {
	run := func(name string, log func() Log, sideBytes int) {
		b.Run(name, func(b *testing.B) {
			command := commandLogger(b, log(), sideBytes)
			b.ReportAllocs()
			for b.Loop() {
				command()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/record")
		})
	}
	file := func() Log { return recovered(b, discardStorage{}, SyncNever) }
	run("memory", func() Log { return &Memory{} }, 0)
	run("file", file, 0)
	run("file-with-list-page", file, 4096)
}

func BenchmarkRecover256Commands(b *testing.B) {
	storage := diskWith(logOfCommands(b, 256))
	b.SetBytes(int64(len(storage.data)))
	b.ReportAllocs()
	for b.Loop() {
		recovered(b, storage, SyncNever)
	}
}
