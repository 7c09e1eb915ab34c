package workload

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim/scenario"
)

const opening = "doorbell-workload 1\n"

func mustRead(t testing.TB, text string) *Workload {
	w, err := Read("w", strings.NewReader(text))
	require.NoError(t, err)
	return w
}

func requireRoundTrip(t *testing.T, w *Workload) {
	var file strings.Builder
	require.NoError(t, w.Write(&file))
	require.Equal(t, w.SHA256(), mustRead(t, file.String()).SHA256())
}

func TestVersion1ReadsTheSameHoweverItWasSaved(t *testing.T) {
	for how, save := range savings {
		w := mustRead(t, save(texttest.ReadFile(t, "testdata", "v1.workload")))
		require.Equal(t, "read 2048 1, write 0 8, write 8589934592 8192 durable, flush, write-zeroes 16 8, write-zeroes 16 8 durable, discard 0 281474976710656", listed(t, w), how)
		require.Equal(t, "1db95adb1b9c845e5413322f37d1cbe2222fbab9c89bd886eca0d9cdb721c521", w.SHA256(), how)
		requireRoundTrip(t, w)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "w: the workload has no request",
		opening + "end\n":                     "w: the workload has no request",
		fio:                                   "w:1: not a workload",
		"doorbell-workload 2\n":               `w:1: version "2" is unknown`,
		opening + "flush\n":                   "w:2: the file is cut short",
		opening + "flush\nend\nflush\n":       "w:4: this comes after",
		opening + "trim 0 8\n":                `w:2: "trim" is unknown`,
		opening + "flush 0 8\n":               "w:2: the form is: flush",
		opening + "read 0 8 durable\n":        "w:2: the form is: read SECTOR SECTORS",
		opening + "write 0 durable\n":         "w:2: the form is: write SECTOR SECTORS [durable]",
		opening + "read 0x10 8\n":             `w:2: the sector is "0x10"`,
		opening + "read 0 0\n":                "w:2: the range is empty",
		opening + "read 0 8193\n":             "w:2: a read is at most 8192 sectors",
		opening + "discard 1 281474976710656": "w:2: the range ends past the limit",
	} {
		_, err := Read("w", strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
}

func TestSeedsGoRoundTheStretches(t *testing.T) {
	w := mustRead(t, opening+strings.Repeat("discard 0 99999\n", 257)+strings.Repeat("write 0 8192\n", 3)+"end")
	var lengths []int
	for _, seed := range []uint64{0, 1, 2, 3, 4, 1<<64 - 1} {
		stretch, err := w.AppendStretch(nil, seed)
		require.NoError(t, err)
		lengths = append(lengths, len(stretch))
	}
	require.Equal(t, []int{1, 256, 3, 1, 256, 1}, lengths)
}

// endlessLog is a fio iolog that is made as it is read. Its i-th request writes sector i.
type endlessLog struct {
	bytes.Buffer
	made, requests int
}

func (l *endlessLog) Read(p []byte) (int, error) {
	for ; l.Len() < len(p) && l.made < l.requests; l.made++ {
		fmt.Fprintf(&l.Buffer, "f write %d 512\n", l.made*SectorBytes)
	}
	return l.Buffer.Read(p)
}

func longLog(requests int) io.Reader {
	return io.MultiReader(strings.NewReader(fio), &endlessLog{requests: requests})
}

func TestAMillionRequestsLeaveNoFileAndTakeLittleMemory(t *testing.T) {
	const requests = 1_000_000
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	imported, err := Import("t", longLog(requests), ImportOptions{})
	require.NoError(t, err)
	w := imported.Workload
	require.LessOrEqual(t, cap(w.records.memory)+cap(w.index.memory), maxMemoryBytes)
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	require.Empty(t, left)

	all := requestsOf(t, w)
	require.Len(t, all, requests)
	for i, r := range all {
		if r != (Request{Verb: scenario.Write, Sector: uint64(i), Sectors: 1}) {
			t.Fatalf("request %d is %v", i, r)
		}
	}

	t.Setenv("TMPDIR", filepath.Join(scratch, "missing"))
	_, err = Import("t", longLog(maxMemoryBytes/recordBytes+1), ImportOptions{})
	require.ErrorContains(t, err, "TMPDIR cannot take it")
}

// BenchmarkImport reports the heap that the process has had to take, which should not grow with the trace.
func BenchmarkImport(b *testing.B) {
	for _, requests := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(requests), func(b *testing.B) {
			for b.Loop() {
				_, err := Import("t", longLog(requests), ImportOptions{})
				require.NoError(b, err)
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapSys)/1e6, "heap-MB")
		})
	}
}

func TestCoverageCountsARequestOnce(t *testing.T) {
	c := &Coverage{Requests: 2000, Stretches: 2}
	c.Add(7, 7, Played{Requests: 1999, Folded: 3})
	c.Add(7, 9, Played{Requests: 1999, Folded: 3})
	require.Equal(t, "1,999 of 2,000 requests covered (99.9%); it takes 2 seeds to play them all; 3 lay past the device's end, and were folded onto it", c.String())
}

func FuzzRead(f *testing.F) {
	f.Add(texttest.ReadFile(f, "testdata", "v1.workload"))
	f.Add(gzipped(opening + "flush\r\nend"))
	f.Fuzz(func(t *testing.T, text string) {
		if w, err := Read("w", strings.NewReader(text)); err == nil {
			requireRoundTrip(t, w)
		}
	})
}

func ExampleImport() {
	const log = "fio version 3 iolog\n10 data write 4096 8192\n25 data sync 0 0\n"
	imported, err := Import("log", strings.NewReader(log), ImportOptions{})
	if err == nil {
		err = imported.Workload.Write(os.Stdout)
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// doorbell-workload 1
	// write 8 16
	// flush
	// end
}
