package workload

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

func TestEachSampleIsDetectedAndFitsNoOtherFormat(t *testing.T) {
	names := map[string]string{"v3.iolog": "fio", "sample.blkparse": "blkparse", "block.ftrace": "ftrace", "nvme.ftrace": "ftrace",
		"sample.biosnoop": "biosnoop", "sample.iosnoop": "iosnoop", "msr.csv": "msr", "spc.csv": "spc", "alibaba.csv": "alibaba", "disksim.txt": "disksim"}
	for sample, name := range names {
		text := texttest.ReadFile(t, "testdata", sample)
		for _, f := range formats {
			imported, err := Import("t", strings.NewReader(text), ImportOptions{Format: f.name})
			if f.name != name {
				require.Error(t, err, "%s as %s", sample, f.name)
				continue
			}
			require.NoError(t, err, sample)
			require.Equal(t, samples[sample], listed(t, imported.Workload), sample)
			require.Equal(t, imported.Format, mustImport(t, text, ImportOptions{}).Format, sample)
		}
	}
}

func TestTheFormatIsChosenByManyLines(t *testing.T) {
	ftrace := texttest.ReadFile(t, "testdata", "block.ftrace")
	require.Equal(t, samples["block.ftrace"], listed(t, mustImport(t, "1 2 3 4 5\n"+ftrace, ImportOptions{}).Workload))

	long := strings.Repeat("Some words.\n", 2*maxHeldBytes/heldLineBytes)
	require.Equal(t, samples["block.ftrace"], listed(t, mustImport(t, long+ftrace, ImportOptions{}).Workload))

	// Whatever comes above a blkparse trace is text, unless it is asked for.
	both := ftrace + events("Q R 8 + 8 [a]")
	require.Equal(t, "read 8 8", listed(t, mustImport(t, both, ImportOptions{}).Workload))
	require.Equal(t, samples["block.ftrace"], listed(t, mustImport(t, both, ImportOptions{Format: "perf"}).Workload))
}

func TestOptionsThatDoNotFitTheFormatAreRefused(t *testing.T) {
	for options, want := range map[ImportOptions]string{
		{Format: "csv"}:      `--format is "csv": want one of fio, blkparse, ftrace, perf, biosnoop, iosnoop, msr, spc, alibaba, disksim, tencent`,
		{Format: "fio"}:      "t:1: not a trace that import can read: no line fits a fio iolog",
		{Format: "biosnoop"}: "t:1: not a trace that import can read: no line fits biosnoop's output",
		{Format: "alibaba"}:  "t:1: the row has 7 columns, and Alibaba's table",
		{Action: "D"}:        "t:1: --action is for blkparse, ftrace and perf, and this is MSR",
		{LBABytes: 4096}:     "t:1: --lba-bytes is for nvme_setup_cmd, SPC and DiskSim",
		{LBABytes: 520}:      "--lba-bytes is 520: want a power of two",
	} {
		requireRefusal(t, texttest.ReadFile(t, "testdata", "msr.csv"), options, want)
	}
}

var streamedRequests = flag.Int("requests", 5000, "the length of each trace in TestLongTracesGiveTheTotalsThatWereWritten")

// printers write a read or a write of some sectors, as the i-th line of a trace.
var printers = map[string]func(i int, write bool, sector, sectors uint64) string{
	"ftrace/block": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("db-812 [001] ..... %d.000001: block_rq_issue: 259,0 %s %d () %d + %d be,0,4 [db]", i, either(write, "WS", "RA"), sectors*512, sector, sectors)
	},
	"ftrace/nvme": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("db 812 [001] %d.000001: nvme:%s", i,
			setUp(fmt.Sprintf("nvme_cmd_%s slba=%d, len=%d, ctrl=0x0, dsmgmt=0, reftag=0", either(write, "write", "read"), sector, sectors-1)))
	},
	"biosnoop": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("%d.000001 db 812 nvme0n1 %s %d %d 0.07", i, either(write, "W", "R"), sector, sectors*512)
	},
	"iosnoop": func(_ int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("db 812 %s 259,0 %d %d 0.07", either(write, "WS", "R"), sector, sectors*512)
	},
	"msr": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("%d,db,0,%s,%d,%d,700", i, either(write, "Write", "Read"), sector*512, sectors*512)
	},
	"spc": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("0,%d,%d,%s,%d.5", sector, sectors*512, either(write, "w", "r"), i)
	},
	"alibaba": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("0,%s,%d,%d,%d", either(write, "W", "R"), sector*512, sectors*512, i)
	},
	"disksim": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("%d.5 0 %d %d %s", i, sector, sectors, either(write, "0", "1"))
	},
	"tencent": func(i int, write bool, sector, sectors uint64) string {
		return fmt.Sprintf("%d,%d,%d,%s,1200", i, sector, sectors, either(write, "1", "0"))
	},
}

func either(write bool, ifWrite, ifRead string) string {
	if write {
		return ifWrite
	}
	return ifRead
}

// operationTotals has the sum of the first sectors too, so that a wrong position shows.
type operationTotals struct{ requests, sectors, firstSectors uint64 }

func (o operationTotals) with(sector, sectors uint64) operationTotals {
	return operationTotals{o.requests + 1, o.sectors + sectors, o.firstSectors + sector}
}

// The trace is made as it is read, and counted as it is made. Give -requests 1000000 for the full size.
func TestLongTracesGiveTheTotalsThatWereWritten(t *testing.T) {
	for name, printLine := range printers {
		t.Run(name, func(t *testing.T) {
			written, read := map[string]operationTotals{}, map[string]operationTotals{}
			trace, pipe := io.Pipe()
			defer trace.Close()
			go func() {
				out, random := bufio.NewWriter(pipe), rand.New(rand.NewPCG(1, 2))
				for i := range *streamedRequests {
					write, sector, sectors := random.IntN(3) == 0, random.Uint64N(1<<34), 1+random.Uint64N(256)
					verb := either(write, "write", "read")
					written[verb] = written[verb].with(sector, sectors)
					fmt.Fprintln(out, printLine(i, write, sector, sectors))
				}
				pipe.CloseWithError(out.Flush())
			}()
			format, _, _ := strings.Cut(name, "/")
			imported, err := Import("t", trace, ImportOptions{Format: format})
			require.NoError(t, err)

			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			require.Less(t, memory.HeapAlloc, uint64(12<<20), "a million requests take 16 MB, so they must not stay in memory")

			require.NoError(t, imported.Workload.each(func(r Request) error {
				read[r.Verb.String()] = read[r.Verb.String()].with(r.Sector, r.Sectors)
				return nil
			}))
			require.Equal(t, written, read)
		})
	}
}
