package workload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim/scenario"
)

func runIn(t *testing.T, dir, program string, args ...string) []byte {
	cmd := exec.CommandContext(t.Context(), testenv.NeedProgram(t, program), args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

func TestWhatFioLogsIsWhatItCounts(t *testing.T) {
	dir := t.TempDir()
	report := runIn(t, dir, "fio", "--name=job", "--filename=my data", "--size=4M", "--io_size=2M", "--rw=randrw", "--bsrange=512-16k",
		"--fsync=20", "--write_iolog=log", "--output-format=json")
	type direction struct {
		Bytes    uint64 `json:"io_bytes"`
		Requests uint64 `json:"total_ios"`
	}
	var counted struct {
		Jobs []struct{ Read, Write direction }
	}
	require.NoError(t, json.Unmarshal(report[bytes.IndexByte(report, '{'):], &counted))

	log := texttest.ReadFile(t, dir, "log")
	imported := mustImport(t, log, ImportOptions{})
	require.Empty(t, imported.Notes)
	sums := map[scenario.Verb]direction{}
	for _, r := range requestsOf(t, imported.Workload) {
		sums[r.Verb] = direction{sums[r.Verb].Bytes + r.Sectors*SectorBytes, sums[r.Verb].Requests + 1}
	}
	require.Equal(t, counted.Jobs[0].Read, sums[scenario.Read])
	require.Equal(t, counted.Jobs[0].Write, sums[scenario.Write])
	require.Equal(t, uint64(strings.Count(log, " sync ")), sums[scenario.Flush].Requests)
	require.NotZero(t, sums[scenario.Flush].Requests)
}

// The categories and actions of linux/blktrace_api.h.
const (
	tcRead, tcWrite, tcFlush, tcSync, tcQueue, tcIssue, tcComplete = 1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20, 1 << 22, 1 << 23
	tcFS, tcPC, tcNotify, tcAhead, tcMeta, tcDiscard, tcFUA        = 1 << 24, 1 << 25, 1 << 26, 1 << 27, 1 << 28, 1 << 29, 1 << 31
	tcRequeue                                                      = 1 << 21

	queued, merged, gotRequest, issued, completed       = 1 | tcQueue, 2 | tcQueue, 4 | tcQueue, 7 | tcIssue, 8 | tcComplete
	plugged, unplugged, inserted, namedProcess, message = 9 | tcQueue, 10 | tcQueue, 12 | tcQueue, tcNotify, 2 | tcNotify
	requeued, split, remapped                           = 6 | tcRequeue, 13, 15 | tcQueue
)

type binaryTrace struct {
	bytes.Buffer
	events, cpu uint32
	// device is its major number above 20 bits of minor. Zero means 259,3.
	device uint32
	// nanoseconds is the time of the latest record.
	nanoseconds uint64
}

func (b *binaryTrace) add(action uint32, sector uint64, sectors uint32, payload string) {
	const magic, process = 0x65617407, 4321
	b.nanoseconds += 1000
	if action&tcNotify == 0 {
		b.events++
	}
	_ = binary.Write(b, binary.NativeEndian, struct {
		Magic, Sequence                     uint32
		Nanoseconds, Sector                 uint64
		Bytes, Action, Process, Device, CPU uint32
		Error, PayloadBytes                 uint16
	}{magic, b.events, b.nanoseconds, sector, sectors * SectorBytes, action, process, cmp.Or(b.device, 259<<20|3), b.cpu, 0, uint16(len(payload))})
	b.WriteString(payload)
}

func (b *binaryTrace) pass(flags uint32, sector uint64, sectors uint32, actions ...uint32) {
	for _, action := range actions {
		b.add(action|flags|tcFS, sector, sectors, "")
	}
}

// makeTrace makes up what the kernel would record: it merges two writes, and turns a flag into a flush of its own.
func makeTrace() []byte {
	var b binaryTrace
	b.add(namedProcess, 0, 0, "db writer\x00\x00\x00\x00\x00\x00\x00")
	b.pass(tcRead|tcAhead, 2048, 32, queued, gotRequest, inserted, issued, completed)
	b.add(plugged, 0, 0, "")
	b.pass(tcWrite, 1<<33, 8, queued, gotRequest)
	b.pass(tcWrite, 1<<33+8, 8, queued, merged)
	b.add(unplugged, 0, 0, "\x00\x00\x00\x00\x00\x00\x00\x01")
	b.pass(tcWrite, 1<<33, 16, inserted, issued, completed)
	b.add(message, 0, 0, "a note of the scheduler")
	b.pass(tcWrite|tcFlush|tcFUA|tcSync, 64, 8, queued, gotRequest, inserted)
	b.pass(tcRead|tcFlush, 0, 0, issued, completed)
	b.pass(tcWrite|tcFUA|tcSync, 64, 8, issued, completed)
	b.pass(tcWrite|tcFlush|tcSync, 0, 0, queued)
	b.pass(tcRead|tcFlush, 0, 0, issued, completed)
	b.pass(tcWrite|tcSync, 0, 0, completed)
	b.add(issued|tcPC|tcRead, 0, 1, "\x12\x01\x80\x00\xfe\x00")
	b.add(completed|tcPC|tcRead, 0, 1, "\x12\x01\x80\x00\xfe\x00")
	b.pass(tcWrite|tcDiscard, 4096, 1<<20, queued, gotRequest, inserted, issued, completed)
	b.pass(tcRead|tcMeta, 7, 1, queued, gotRequest, inserted, issued, completed)
	return b.Bytes()
}

const (
	sampleQueued = "read 2048 32, write 8589934592 8, write 8589934600 8, flush, write 64 8 durable, flush, discard 4096 1048576, read 7 1"
	sampleIssued = "read 2048 32, write 8589934592 16, flush, write 64 8 durable, flush, discard 4096 1048576, read 7 1"
)

func TestWhatBlkparsePrints(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "made.blktrace.0"), makeTrace(), 0o600))
	for _, flags := range []string{"", "-q", "-t", "-s"} {
		text := string(runIn(t, dir, "blkparse", strings.Fields("-i made "+flags)...))
		for action, want := range map[string]string{"": sampleQueued, "D": sampleIssued, "c": sampleIssued} {
			require.Equal(t, want, listed(t, mustImport(t, text, ImportOptions{Action: action}).Workload), text)
		}
	}
	text := string(runIn(t, dir, "blkparse", "-i", "made", "-a", "complete"))
	require.Equal(t, sampleIssued, listed(t, mustImport(t, text, ImportOptions{}).Workload))

	requireRefusal(t, string(makeTrace()), ImportOptions{}, "give what blkparse prints")
}
