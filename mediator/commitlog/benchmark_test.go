package commitlog

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// sink is a Storage that is always empty.
type sink struct{}

func (sink) ReadAt([]byte, int64) (int, error)      { return 0, io.EOF }
func (sink) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (sink) Truncate(int64) error                   { return nil }
func (sink) Sync() error                            { return nil }

// commandOn returns a function that logs an intent and the outcome of the
// oldest, with eight commands outstanding.
func commandOn(t testing.TB, log Log, sideBytes int) func() {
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
	storage := &disk{}
	command := commandOn(t, recovered(t, storage, SyncNever), 16)
	for range commands {
		command()
	}
	return storage.data
}

func BenchmarkAppend(b *testing.B) {
	run := func(name string, log func() Log, sideBytes int) {
		b.Run(name, func(b *testing.B) {
			command := commandOn(b, log(), sideBytes)
			b.ReportAllocs()
			for b.Loop() {
				command()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/record")
		})
	}
	file := func() Log { return recovered(b, sink{}, SyncNever) }
	run("memory", func() Log { return &Memory{} }, 0)
	run("file", file, 0)
	run("file-with-list-page", file, 4096)
}

func BenchmarkRecover256Commands(b *testing.B) {
	storage := diskOf(logOfCommands(b, 256))
	b.SetBytes(int64(len(storage.data)))
	b.ReportAllocs()
	for b.Loop() {
		recovered(b, storage, SyncNever)
	}
}
