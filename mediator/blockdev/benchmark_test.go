package blockdev

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

const (
	benchmarkDepth = 32
	// turnTime is how long each side of a comparison runs before the other has its turn.
	turnTime = 200 * time.Millisecond
)

// countedFile counts its syncs.
type countedFile struct {
	*os.File
	syncs *int
}

func (f countedFile) Sync() error {
	*f.syncs++
	return f.File.Sync()
}

// countedFolder is a commitlog.Directory that counts its own syncs and those of its files.
type countedFolder struct {
	path  string
	syncs *int
}

func (countedFolder) List() (map[string]int64, error) { return nil, nil } // it is new

func (f countedFolder) Create(name string) (commitlog.Storage, error) {
	file, err := os.Create(filepath.Join(f.path, name))
	return countedFile{file, f.syncs}, err
}

func (countedFolder) Open(string) (commitlog.Storage, error) { return nil, os.ErrNotExist }

func (f countedFolder) Remove(name string) error { return os.Remove(filepath.Join(f.path, name)) }

func (f countedFolder) Sync() error {
	folder, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return countedFile{folder, f.syncs}.Sync()
}

// BenchmarkAlways compares two ways of keeping 32 writes of 4 KiB pending on the model, with a log that syncs
// always: 32 goroutines on a Device, and the last release's way, which is a host loop over a log file of version 1.
func BenchmarkAlways(b *testing.B) {
	var batchedSyncs, releasedSyncs, released int
	log := commitlog.NewFolder(countedFolder{b.TempDir(), &batchedSyncs}, commitlog.FolderConfig{Policy: commitlog.SyncAlways})
	defer log.Close()
	d := open(b, newModel(b), Config{Config: mediator.Config{Log: log}})
	serveReleased := newReleasedLoop(b, &releasedSyncs)

	var batchedTime, releasedTime time.Duration
	for b.Loop() {
		start := time.Now()
		var clients sync.WaitGroup
		for i := range int64(benchmarkDepth) {
			clients.Go(func() {
				for data := make([]byte, 4096); time.Since(start) < turnTime; {
					_, err := d.WriteAt(data, 4096*i)
					assert.NoError(b, err)
				}
			})
		}
		clients.Wait()
		batchedTime += time.Since(start)

		for start = time.Now(); time.Since(start) < turnTime; {
			released += serveReleased()
		}
		releasedTime += time.Since(start)
	}
	batched := float64(d.Counters().Requests)
	batchedRate, releasedRate := batched/batchedTime.Seconds(), float64(released)/releasedTime.Seconds()
	b.ReportMetric(float64(batchedSyncs)/batched, "syncs/request")
	b.ReportMetric(float64(releasedSyncs)/float64(released), "released-syncs/request")
	b.ReportMetric(batchedRate, "requests/s")
	b.ReportMetric(releasedRate, "released-requests/s")
	b.ReportMetric(batchedRate/releasedRate, "times-released")
}

// newReleasedLoop returns a function that goes round a host loop once, and counts the writes that ended.
func newReleasedLoop(b *testing.B, syncs *int) func() int {
	file, err := os.Create(filepath.Join(b.TempDir(), "log"))
	require.NoError(b, err)
	b.Cleanup(func() { file.Close() })
	m, err := mediator.Open(mediator.Config{
		Bus: newModel(b), Log: commitlog.New(countedFile{file, syncs}, commitlog.SyncAlways), Limits: mediator.Limits{Depth: benchmarkDepth},
	})
	require.NoError(b, err)
	port, buffer := m.Attach(), mediator.Buffer{Segments: [][]byte{device.NewPages(1)}}
	host := mediator.NewHost(port, reference.New())
	submit := func(id driver.RequestID) {
		require.NoError(b, m.Submit(mediator.Request{ID: id, Op: driver.Write, LBA: nvme.LBA(8 * id), Blocks: 8, Buffer: buffer}, port))
	}
	for id := range driver.RequestID(benchmarkDepth) {
		submit(1 + id)
	}
	return func() (ended int) {
		_, err := host.Step()
		require.NoError(b, err)
		require.NoError(b, m.Poll())
		for result, ok := m.Collect(); ok; result, ok = m.Collect() {
			require.Equal(b, mediator.OK, result.Outcome)
			submit(result.Request)
			ended++
		}
		return ended
	}
}

// BenchmarkRead is the cost of a request with no storage behind it: 4 KiB from the model, with a log in memory.
func BenchmarkRead(b *testing.B) {
	for name, goroutines := range map[string]int{"alone": 1, "32-goroutines": benchmarkDepth} {
		b.Run(name, func(b *testing.B) {
			d := open(b, newModel(b), Config{})
			b.ReportAllocs()
			var clients sync.WaitGroup
			for i := range goroutines {
				clients.Go(func() {
					data := make([]byte, 4096)
					for range b.N / goroutines {
						if _, err := d.ReadAt(data, int64(4096*i)); err != nil {
							b.Error(err)
						}
					}
				})
			}
			clients.Wait()
		})
	}
}
