package commitlog

import (
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"time"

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

// batchLogger returns a function that logs the intents of depth writes in one batch, and their outcomes in another.
func batchLogger(t testing.TB, log Batcher, depth int) func() {
	intent, outcome := &Record{Kind: Intent, Command: [64]byte{1}}, &Record{Kind: Outcome}
	return func() {
		for range depth {
			_ = log.Stage(intent) // Flush repeats any error.
		}
		_ = log.Flush()
		for i := range uint64(depth) {
			outcome.Intent = intent.Sequence - i
			_ = log.Stage(outcome)
		}
		if err := log.Flush(); err != nil {
			t.Fatal(err)
		}
	}
}

func openedFolder(b *testing.B, path string, config FolderConfig) *Folder {
	log, err := OpenFolder(path, config)
	require.NoError(b, err)
	_, err = log.Recover()
	require.NoError(b, err)
	return log
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// BenchmarkBatch is the processor's share of a command, with no storage.
func BenchmarkBatch(b *testing.B) {
	for _, depth := range []int{1, 32} {
		b.Run(fmt.Sprint("depth-", depth), func(b *testing.B) {
			batch := batchLogger(b, recoveredFolder(b, discardFolder{}, FolderConfig{Policy: SyncNever}), depth)
			b.ReportAllocs()
			for b.Loop() {
				batch()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(depth*b.N), "ns/command")
		})
	}
}

// BenchmarkFolderAgainstFile takes turns between the two logs, on real storage under one policy. Rotations are included.
func BenchmarkFolderAgainstFile(b *testing.B) {
	for _, policy := range []SyncPolicy{SyncAlways, SyncWrites, SyncNever} {
		for _, depth := range []int{1, 32} {
			b.Run(fmt.Sprint(policy, "/depth-", depth), func(b *testing.B) {
				folder := openedFolder(b, b.TempDir(), FolderConfig{Policy: policy})
				defer folder.Close()
				file, err := Open(filepath.Join(b.TempDir(), "log"), policy)
				require.NoError(b, err)
				defer file.Close()
				_, err = file.Recover()
				require.NoError(b, err)
				const turn = 32
				batch, command := batchLogger(b, folder, depth), commandLogger(b, file, 0)
				var inFolder, inFile time.Duration
				for b.Loop() {
					for range turn {
						inFolder += timed(batch)
					}
					for range turn {
						inFile += timed(command)
					}
				}
				b.ReportMetric(float64(b.N*turn*depth)/inFolder.Seconds(), "commands/s")
				b.ReportMetric(float64(depth)*float64(inFile)/float64(inFolder), "x-file")
			})
		}
	}
}

// BenchmarkRecoveryAgainstHistory recovers a log of 2 full segments and one of 64, in turns.
func BenchmarkRecoveryAgainstHistory(b *testing.B) {
	config := FolderConfig{Policy: SyncNever, SegmentBytes: 1 << 20}
	logOf := func(segments uint64) (recovery func()) {
		path := b.TempDir()
		log := openedFolder(b, path, config)
		for batch := batchLogger(b, log, 32); log.current < segments || log.end() < config.SegmentBytes-16<<10; {
			batch()
		}
		require.NoError(b, log.Close())
		return func() { require.NoError(b, openedFolder(b, path, config).Close()) }
	}
	short, long := logOf(2), logOf(64)
	var inShort, inLong time.Duration
	for b.Loop() {
		inShort += timed(short)
		inLong += timed(long)
	}
	b.ReportMetric(float64(inLong)/float64(inShort), "long/short")
}
