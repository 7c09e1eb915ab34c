package workload

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

func mustImport(t testing.TB, text string, options ImportOptions) *Imported {
	t.Helper()
	imported, err := Import("t", strings.NewReader(text), options)
	require.NoError(t, err)
	return imported
}

func requestsOf(t testing.TB, w *Workload) (all []Request) {
	for stretch := range w.Stretches() {
		var err error
		all, err = w.AppendStretch(all, stretch+1)
		require.NoError(t, err)
	}
	return all
}

func listed(t testing.TB, w *Workload) string {
	var lines []string
	for _, r := range requestsOf(t, w) {
		lines = append(lines, r.String())
	}
	return strings.Join(lines, ", ")
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

// savings are what editors, shells and packers do to a file.
var savings = map[string]func(string) string{
	"as it is":         func(s string) string { return s },
	"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
	"CR":               strings.NewReplacer("\n", "\r").Replace,
	"CRCRLF":           strings.NewReplacer("\n", "\r\r\n").Replace,
	"blank lines":      strings.NewReplacer("\n", " \n\t\n\n").Replace,
	"tabs":             func(s string) string { return regexp.MustCompile(" +").ReplaceAllString(s, "\t") },
	"no-break spaces":  strings.NewReplacer(" ", "\u00a0").Replace,
	"colours":          strings.NewReplacer("8", "\x1b[01;31m\x1b[K8\x1b[m\x1b[K").Replace,
	"upper case":       strings.ToUpper,
	"lower case":       strings.ToLower,
	"no last newline":  strings.TrimSpace,
	"Ctrl-Z":           func(s string) string { return s + "\x1a" },
	"BOM":              func(s string) string { return "\ufeff" + s },
	"UTF-16":           func(s string) string { return texttest.UTF16("\ufeff# \U0001F514\n"+s, binary.LittleEndian) },
	"UTF-16BE":         func(s string) string { return texttest.UTF16("\ufeff"+s, binary.BigEndian) },
	"gzip":             gzipped,
	"gzip in two":      func(s string) string { return gzipped(s[:50]) + gzipped(s[50:]) },
	"gzip of a UTF-16": func(s string) string { return gzipped(texttest.UTF16("\ufeff"+s, binary.LittleEndian)) },
}

const sampleFio = "write 0 8, read 2048 1, flush, discard 16 128, write 8589934592 32, flush"

const sampleTable = "write 2048 8, write 64 1, read 8589934592 16"

var samples = map[string]string{
	"v2.iolog": sampleFio, "v3.iolog": sampleFio, "sample.blkparse": sampleQueued,
	"block.ftrace":    "write 2048 8, flush, write 64 1 durable, read 8589934592 16, discard 4096 2048",
	"nvme.ftrace":     "write 2048 8, flush, write 64 1 durable, read 8589934592 16",
	"sample.biosnoop": sampleTable, "sample.iosnoop": sampleTable,
	"msr.csv": sampleTable, "spc.csv": sampleTable, "alibaba.csv": sampleTable, "disksim.txt": sampleTable,
}

func TestATraceReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, want := range samples {
		for how, save := range savings {
			for _, text := range []string{texttest.ReadFile(t, "testdata", name), "Tuesday's trace\n=====\n" + texttest.ReadFile(t, "testdata", name) + "6 requests, 1 read\nTotal: 6\n"} {
				imported, err := Import("t", iotest.OneByteReader(strings.NewReader(save(text))), ImportOptions{})
				require.NoError(t, err, "%s, %s", name, how)
				require.Equal(t, want, listed(t, imported.Workload), "%s, %s", name, how)
			}
		}
		require.Equal(t, want+", "+want, listed(t, mustImport(t, texttest.ReadFile(t, "testdata", name)+"\ufeff"+texttest.ReadFile(t, "testdata", name), ImportOptions{}).Workload))
	}
}

func TestLinesCountTheSameWhateverEndsThem(t *testing.T) {
	for _, how := range []string{"CRLF", "CR", "CRCRLF", "UTF-16BE", "gzip"} {
		_, err := Import("t", iotest.OneByteReader(strings.NewReader(savings[how](fio+"\n\nf read 1 512\n"))), ImportOptions{})
		require.ErrorContains(t, err, "t:4: ", how)
	}
}

const fio = "fio version 2 iolog\n"

// events writes each "ACTION RWBS DETAILS" as blkparse does.
func events(lines ...string) (text string) {
	for i, line := range lines {
		text += fmt.Sprintf("  8,0    1 %8d     0.000000%03d   697  %s\n", i+1, i, line)
	}
	return text
}

func TestWhatIsLeftOutOrChangedIsNoted(t *testing.T) {
	for _, c := range []struct {
		text    string
		options ImportOptions
		want    string
		notes   []string
	}{
		{"Title\n# by fio\n" + fio + "f sync\nall\ndone\n", ImportOptions{}, "flush", []string{"1 1 text before", "2 1 a comment", "5 2 text after"}},
		{fio + "f open\nf wait 9 0\nf read 0 0\nf sync_file_range 0 0\nf wait 9 0\nf read 0 512\n", ImportOptions{}, "read 0 1",
			[]string{"3 2 a wait", "4 1 a request for no bytes", "5 1 sync_file_range", "7 1 a file is still open"}},
		{fio + "f sync\nthe end\nfio version 3 iolog\n5 f read 0 512\n", ImportOptions{}, "flush, read 0 1", []string{"3 1 text between", "4 1 another log"}},
		{fio + "f read 511 2\nf trim 512 1\n", ImportOptions{Widen: true}, "read 0 2, discard 1 1", []string{"2 2 an unaligned"}},
		{fio + "f read 0 4096\nf write 4608 4096\n", ImportOptions{Widen: true, BlockBytes: 4096}, "read 0 8, write 8 16", []string{"3 1 an unaligned"}},
		{fio + "f read 0 4194304\nf write 512 8389120\n", ImportOptions{}, "read 0 8192, write 1 8192, write 8193 8192, write 16385 1", []string{"3 1 a request of over"}},
		{fio + "unused add\na read 1 1\nmy b write 0 512\na sync 0 0\n", ImportOptions{Source: "my b"}, "write 0 1", []string{"3 2 a request for another"}},
		{fio + "a read 0 512\nb read 0 512\na read 512 512\n", ImportOptions{Join: true}, "read 0 1, read 34359738368 1, read 1 1", []string{"3 1 a further file"}},
		// The trace began with requests in flight, and the first of them would be refused.
		{events("C ZR 8 + 8 [0]", "D W 0 + 8 [a]", "Q WZ 16+8 [a]", "G W 16 + 8 [a]", "D W 16 + 8 [a]"), ImportOptions{}, "write-zeroes 16 8",
			[]string{"1 1 action C shows the same I/O as Q", "2 2 action D shows", "4 1 an action other"}},
		{events("D RF 0 + 8 (  12) [a]", "R R 0 + 8 [0]", "D N 0 [a]", "C R 0 + 8 [0]") + "Skips: 2 forward (90 - 4.1%)\n", ImportOptions{}, "read 0 8",
			[]string{"2 1 a requeue", "3 1 an event with no range", "4 1 action C shows the same I/O as D", "5 1 blkparse says that events were lost", "5 1 text after"}},
	} {
		requireImport(t, c.text, c.options, c.want, c.notes...)
	}
}

// requireImport takes each note as its line, its count and the start of its message.
func requireImport(t *testing.T, text string, options ImportOptions, want string, notes ...string) {
	t.Helper()
	imported := mustImport(t, text, options)
	require.Equal(t, want, listed(t, imported.Workload), text)
	require.Len(t, imported.Notes, len(notes), text)
	for i, note := range imported.Notes {
		require.Regexp(t, "^"+notes[i], fmt.Sprint(note.Line, note.Lines, " ", note.Message))
	}
}

func requireRefusal(t *testing.T, text string, options ImportOptions, want string) {
	t.Helper()
	_, err := Import("t", strings.NewReader(text), options)
	require.ErrorContains(t, err, want, text)
}

func TestSyncfsFlushesEveryFile(t *testing.T) {
	log := fio + "/mnt/a write 0 512\n/mnt syncfs 0 0\n"
	requireImport(t, log, ImportOptions{}, "write 0 1, flush")
	requireImport(t, log, ImportOptions{Source: "/mnt/a"}, "write 0 1, flush")
	requireRefusal(t, log, ImportOptions{Source: "b"}, `no request for "b"`)
	requireImport(t, "fio version 3 iolog\n1 f syncfs 0 0\n2 f wait 0 0\n3 f file_operation 0 4096\n", ImportOptions{}, "flush",
		"3 1 a wait is left out; .* syncfs", "4 1 an operation on a file")
}

func TestATraceReadsTheSameQuotedByMail(t *testing.T) {
	for name, want := range samples {
		for _, marks := range []string{">", "> ", "> > ", " >>> ", "&gt; "} {
			quoted := "You wrote:\n" + marks + strings.ReplaceAll(texttest.ReadFile(t, "testdata", name), "\n", "\n"+marks) + "\nThanks\n"
			require.Equal(t, want, listed(t, mustImport(t, quoted, ImportOptions{}).Workload), quoted)
		}
	}
}

func TestAPastedTrace(t *testing.T) {
	lines := strings.SplitAfter(events("Q W 8 + 8 [a]", "Q R 16 + 8 [a]"), "\n")
	const both = "write 8 8, read 16 8"
	for _, mark := range []string{"...", "[..]", "> [...]", "(…)", ". . .", "<snip>", "-- SNIP --"} {
		requireImport(t, lines[0]+mark+"\n"+lines[1], ImportOptions{}, both, "2 1 this marks lines that were cut out")
	}
	requireImport(t, "> > "+lines[0]+"> And I get:\n>"+lines[1], ImportOptions{}, both, "2 1 text between", "3 1 the depth of quoting")
	requireImport(t, lines[0]+"^C"+lines[1], ImportOptions{}, both)
	for _, broken := range []string{"I", "Input fi", "Input file sda.blktrace.12"} {
		requireImport(t, broken+lines[0]+lines[1], ImportOptions{}, both)
	}
	requireImport(t, lines[0]+lines[1]+lines[0], ImportOptions{}, both+", write 8 8", "3 1 the time is zero again")
	requireRefusal(t, "> "+strings.Replace(lines[0], " [a]", "\n> [a]", 1), ImportOptions{}, "t:1: the line is cut short or wrapped")
}

func TestImportRefuses(t *testing.T) {
	whole := gzipped(texttest.ReadFile(t, "testdata", "v2.iolog"))
	for text, want := range map[string]string{
		"":               "t: not a trace",
		"\n0,4096,512\n": "t:2: not a trace",
		texttest.ReadFile(t, "testdata", "v1.workload"):                        "t:2: this is a workload already",
		"fio version 4 iolog\n":                                                `t:1: iolog version "4"`,
		fio + "f add\n":                                                        "t: the trace has no request",
		fio + "f read 100 512\n":                                               "t:2: 512 bytes at byte 100 are not aligned",
		fio + "f read 0 100\n":                                                 "t:2: 100 bytes at byte 0 are not aligned",
		fio + "f read -512 512\n":                                              `t:2: the offset is "-512"`,
		fio + "f read 0 4k\n":                                                  `t:2: the length is "4k"`,
		fio + "f read 0 4294967808\n":                                          "t:2: a read of 4294967808 bytes is out of range",
		fio + "f trim 144115188075855872 512":                                  "t:2: .* out of range",
		fio + "f trim 512 18446744073709551104":                                "t:2: .* out of range",
		fio + "a sync\nb sync\n":                                               `t:3: "b" is a second file, after "a"`,
		fio + "f add\nf write 4096\n":                                          "t:3: the form is",
		fio + "f add\nf erase 0 512\n":                                         "t:3: the form is",
		fio + "f sync\n\nnoise\nmore\nf sync\n":                                `t:4: "noise" is inside the trace`,
		"fio version 3 iolog\nf read 0 512\n":                                  "t:2: in version 3 a line starts with its time",
		fio + events("Q R 0 + 8 [a]"):                                          "t:2: this is from blkparse",
		events("Q R 0 + 8 [a]") + fio:                                          "t:2: this starts a fio iolog",
		events("Q R 0 + 8 [a]") + "8,16 0 2 0.1 1 Q R 0 + 8 [a]":               `t:2: "8,16" is a second device, after "8,0"`,
		events("Q R 0 + 8 [a]") + "8,0 1":                                      "t:2: the form is blkparse's default",
		events("Q R 0 + 1"):                                                    "t:1: the line is cut short",
		events("Q R 0 8 [a]"):                                                  `t:1: the sector is "0 8"`,
		events("Q R 0 + [a]"):                                                  `t:1: the count of sectors is ""`,
		events("Q N 0 + 8 [a]"):                                                "t:1: the operation N has a range",
		events("Q R 36028797018963968 + 8 [a]"):                                "t:1: .* out of range",
		events("D R 0 + 8 [a]", "D ZA 0 + 8 [a]", "D ZR 0 + 8 [a]"):            `t:2: the operation "ZA"`,
		events("G R 0 + 8 [a]"):                                                "t: the trace has no event with the action Q, D or C",
		whole[:len(whole)-20]:                                                  `t:\d+: the file is cut short`,
		whole[:len(whole)-8] + "12345678":                                      "invalid checksum",
		texttest.UTF16("\ufeff"+fio+"f read 0 512", binary.LittleEndian) + "0": "t:2: the length is",
		texttest.Unmarked(fio)[0]:                                              texttest.NoMark,
		"\xfd7zXZ\x00":                                                         "packed with xz",
		fio + strings.Repeat("f", 1<<20):                                       "t:2: the line is over the limit",
	} {
		_, err := Import("t", strings.NewReader(text), ImportOptions{})
		require.Error(t, err, want)
		require.Regexp(t, want, err.Error())
	}
	for options, want := range map[ImportOptions]string{
		{Source: "table"}:         `no request for "table"; its first file is "/srv/db/table"`,
		{Source: "a", Join: true}: "do not go together",
		{Action: "G"}:             "want Q, D or C",
		{Action: "Q"}:             "t:1: --action is for blkparse",
		{BlockBytes: 8192}:        "want 512",
		{BlockBytes: 4096}:        "t:5: 512 bytes at byte 1048576 are not aligned to blocks of 4096",
	} {
		requireRefusal(t, texttest.ReadFile(t, "testdata", "v2.iolog"), options, want)
	}
	requireRefusal(t, fio+"f read 17592186044416 512\n", ImportOptions{Join: true}, "the limit is 16 TiB")
}

func FuzzImport(f *testing.F) {
	for name := range samples {
		f.Add(texttest.ReadFile(f, "testdata", name), false)
	}
	f.Add(gzipped(fio+"a read 1 5000000\nb sync\n"), true)
	f.Add(texttest.UTF16("\ufeff"+events("C FWFS 0 + 8 [0]"), binary.BigEndian), true)
	f.Add("> "+events("A W 8 + 8 <- (253,0) 0", "Q WBS 8 + 8 [a]")+total("sda", "0, 0KiB", "1,002K, 4,008MiB"), true)
	f.Add(traced("nvme_setup_cmd: disk= qid=1 opcode=1\n"+rawWords, `block_rq_insert(dev: 8, sector: 8, nr_sector: 8, rwbs: "N")`), true)
	f.Add("Size;IOType;Offset;VolumeID;Timestamp\n\"8\";1;1,6E+01;3;0,5\n", true)
	f.Fuzz(func(t *testing.T, text string, lenient bool) {
		imported, err := Import("t", strings.NewReader(text), ImportOptions{Join: lenient, Widen: lenient})
		if err != nil {
			require.IsType(t, new(Error), err)
			return
		}
		requireRoundTrip(t, imported.Workload)
		description, err := imported.Workload.Describe()
		require.NoError(t, err)
		require.NotContains(t, description, "NaN")
	})
}
