package serve

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
)

// churn makes so many small requests, and returns the heap that is live afterwards.
func (u *user) churn(requests int) (heapBytes float64) {
	batch := make([]nbd.Request, 16)
	for ; requests > 0; requests -= len(batch) {
		for i := range batch {
			batch[i] = nbd.Request{Command: nbd.Command(i % 2), Offset: u.random.Int64N(smallBytes/4096) * 4096, Length: 4096, Durable: i == 1}
			batch[i].Data = u.copy[i*4096:][:4096]
			copy(batch[i].Data, u.noise[u.random.IntN(1024):])
		}
		u.do(batch)
	}
	return u.liveHeapBytes()
}

func (u *user) liveHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	runtime.KeepAlive(u)
	return float64(stats.HeapAlloc)
}

// Each write leaves one block of the last one in sight. They are durable, since the cache has a bound of its own.
func TestMemoryDoesNotGrowWithSlidingWrites(t *testing.T) {
	const writeBytes, writes = 128 << 10, 1500
	u := newUser(t, Config{})
	before := u.liveHeapBytes()
	for i := range int64(writes) {
		write := []nbd.Request{{Command: nbd.Write, Offset: i * 512, Length: writeBytes, Data: u.noise[i%1024:][:writeBytes], Durable: true}}
		u.do(write)
		u.learn(&write[0])
	}
	assert.Less(t, u.liveHeapBytes()-before, float64(writeBytes*writes/4))
	read := []nbd.Request{{Command: nbd.Read, Length: smallBytes, Data: make([]byte, smallBytes)}}
	u.do(read)
	assert.True(t, bytes.Equal(u.copy, read[0].Data))
	assert.Equal(t, sim.Pass, u.finish().Verdict)
}

// hostileUser has all that could leave something behind: a caller's driver, every move, and resets.
func hostileUser(t testing.TB) *user {
	own := sim.Options{Driver: "own", Drivers: map[string]driver.Factory{"own": reference.New}}
	return newUser(t, Config{Sim: own, Moves: []string{"all"}, Odds: 64}, "error", "hang")
}

// The requests outlast one round of ids, so any state that is kept for each would show.
func TestMemoryDoesNotGrowWithRequests(t *testing.T) {
	testenv.NeedLong(t)
	const requests, slackBytes = 150_000, 4
	u := hostileUser(t)
	before := u.churn(requests)
	assert.Less(t, u.churn(3*requests)-before, float64(3*requests*slackBytes))
	assert.Equal(t, sim.Pass, u.finish().Verdict)
}

func BenchmarkMemory(b *testing.B) {
	const requests = 200_000
	for b.Loop() {
		u := hostileUser(b)
		short, long := u.churn(requests), u.churn(9*requests)
		b.ReportMetric(short/1e6, "MB-at-200k")
		b.ReportMetric(long/1e6, "MB-at-2M")
		b.ReportMetric(long/short, "ratio")
		assert.Equal(b, sim.Pass, u.finish().Verdict)
	}
}

func BenchmarkSlidingWrites(b *testing.B) {
	const exportBytes, writeBytes = 4 << 20, 128 << 10
	for b.Loop() {
		d, err := open(Config{SizeBytes: exportBytes})
		require.NoError(b, err)
		u, data, most := &user{device: d}, make([]byte, writeBytes), 0.0
		for offset := int64(0); offset+writeBytes <= exportBytes; offset += 512 {
			d.do([]nbd.Request{{Command: nbd.Write, Offset: offset, Length: writeBytes, Data: data}})
			if offset%(16<<10) == 0 {
				most = max(most, u.liveHeapBytes())
			}
		}
		d.session.Close()
		b.ReportMetric(most/1e6, "MB-at-most")
	}
}
