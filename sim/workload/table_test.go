package workload

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
)

// eachRow changes the cells of each row of a table that has commas.
func eachRow(change func(cells []string) []string) func(string) string {
	return func(table string) (changed string) {
		for row := range strings.Lines(table) {
			changed += strings.Join(change(strings.Split(strings.TrimSpace(row), ",")), ",") + "\n"
		}
		return changed
	}
}

// exports are what spreadsheets and scripts do to a table.
var exports = map[string]func(string) string{
	"commas":              func(s string) string { return s },
	"semicolons":          strings.NewReplacer(",", ";").Replace,
	"decimal commas":      strings.NewReplacer(",", ";", ".", ",").Replace,
	"tabs":                strings.NewReplacer(",", "\t").Replace,
	"tabs, decimal comma": strings.NewReplacer(",", "\t", ".", ",").Replace,
	"aligned by tabs":     strings.NewReplacer(",", "\t\t").Replace,
	"aligned by spaces":   strings.NewReplacer(",", "   ").Replace,
	"spaces after":        strings.NewReplacer(",", ", ").Replace,
	"tabs after":          strings.NewReplacer(",", ",\t").Replace,
	"quotes":              func(s string) string { return regexp.MustCompile(`[^,\n]+`).ReplaceAllString(s, `"$0"`) },
	"empty columns":       strings.NewReplacer("\n", ",,\n").Replace,
	"empty rows":          strings.NewReplacer("\n", "\n,,,,,,\n").Replace,
	"a title":             func(s string) string { return "sep=,\nDisk trace,,,,,,\n,,,,,,\n2020-01-31\n" + s },
}

func TestATableReadsTheSameHoweverItWasExported(t *testing.T) {
	headers := map[string]string{
		"msr.csv": "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime\n", "spc.csv": "ASU,LBA,Size,Opcode,Timestamp\n",
		"alibaba.csv": "device_id,opcode,offset,length,timestamp\n", "disksim.txt": "time,devno,blkno,bcount,flags\n",
		"tencent.csv": "Timestamp,Offset,Size,IOType,VolumeID\n",
	}
	reversed := eachRow(func(cells []string) []string {
		slices.Reverse(cells)
		return append(cells, "more")
	})
	for name, header := range headers {
		rows := strings.ReplaceAll(texttest.ReadFile(t, "testdata", name), " ", ",")
		for how, export := range exports {
			for _, text := range []string{header + rows, strings.ToUpper(header) + rows, reversed(header + rows)} {
				require.Equal(t, sampleTable, listed(t, mustImport(t, export(text), ImportOptions{}).Workload), "%s, %s", name, how)
			}
			options := ImportOptions{}
			if name == "tencent.csv" {
				options.Format = "tencent"
			}
			require.Equal(t, sampleTable, listed(t, mustImport(t, export(rows), options).Workload), "%s, %s", name, how)
		}
		require.Equal(t, sampleTable+", "+sampleTable, listed(t, mustImport(t, header+rows+"Next day\n"+header+rows, ImportOptions{}).Workload))
	}
}

func TestTableRows(t *testing.T) {
	for text, want := range map[string]string{
		"1.282E+17,db,0,Read,8192,4096,7":                               "read 16 8",
		`"1,282E+17",db 2,0,write,8192.0,4.096E+03,`:                    "write 16 8",
		"1,db,0,Read,0,512,7\n#N/A,db,0,Read,512,512,7":                 "read 0 1, read 1 1",
		"0,16,4096,R,0.5,Alpha/NT,2":                                    "read 16 8",
		"1,2,1024,Read,8192,512,7":                                      "read 16 1",
		"0,16,4096,W,0.5,1,2":                                           "write 16 8",
		"0,w,8192,4096,1.58E+15":                                        "write 16 8",
		"0.5 0 16 8 0x1\n0.6 0 16 8 a\n1e1 0 16 8 11":                   "read 16 8, write 16 8, read 16 8",
		"0.5,0.0,16.0,8.0,1.0":                                          "read 16 8",
		"A title of five words\n0,16,4096,r,0.5":                        "read 16 8",
		"Here are the first rows, as they were saved:\n0,16,4096,r,0.5": "read 16 8",
		"0,5 0 16 8 1":                                                  "read 16 8",
	} {
		require.Equal(t, want, listed(t, mustImport(t, text, ImportOptions{}).Workload), text)
	}
	requireImport(t, "0,16,4096,r,0.5\n0,16,0,r,0.6\n", ImportOptions{}, "read 16 8", "1 2 "+assumedNote, "2 1 a request for no bytes")
	requireImport(t, "0,16,4096,r,0.5\n", ImportOptions{LBABytes: 4096}, "read 128 8")
	requireImport(t, "0.5 0 16 2 1\n", ImportOptions{LBABytes: 4096}, "read 128 16")
	const disks = "1,db,0,Read,0,512,7\n2,db,1,Read,512,512,7\n3,web,1,Read,1024,512,7\n"
	requireImport(t, disks, ImportOptions{Source: "db,1"}, "read 1 1", "1 2 a request for another")
	requireImport(t, disks, ImportOptions{Join: true}, "read 0 1, read 34359738369 1, read 68719476738 1", "2 2 a further device")
}

func TestADoubtfulTableNeedsItsFormatNamed(t *testing.T) {
	const either = "A title\n1540000000,2048,8,1,1201\n"
	_, err := Import("t", strings.NewReader(either), ImportOptions{})
	require.Regexp(t, `^t:2: this could be DiskSim's table \(time, .*\) or Tencent CBS's .* --format disksim or --format tencent$`, err)
	require.Equal(t, "write 2048 8", listed(t, mustImport(t, either, ImportOptions{Format: "tencent"}).Workload))
	require.Equal(t, "read 8 1", listed(t, mustImport(t, either, ImportOptions{Format: "DiskSim"}).Workload))
	// A later row settles it.
	require.Equal(t, "read 8 1, write 16 8", listed(t, mustImport(t, "1 0 8 1 1\n2 0 16 8 0\n", ImportOptions{}).Workload))

	for _, c := range []struct{ text, refusal, format, want string }{
		{"disk,offset,size,rw,time\n0,16,4096,r,0.5", `t:1: the rows have the shape of SPC's .* the header is "disk,offset.* --format spc`, "spc", "read 16 8"},
		{"time dev lba len is_write\n0.5 0 16 8 1", "t:1: .* but the header is .* --format disksim", "disksim", "read 16 8"},
		{"0.5 0 8192 4096 1", "t:1: .* so they may be bytes; .* --format disksim", "disksim", "read 8192 4096"},
	} {
		_, err := Import("t", strings.NewReader(c.text), ImportOptions{})
		require.Regexp(t, c.refusal, err)
		require.Equal(t, c.want, listed(t, mustImport(t, c.text, ImportOptions{Format: c.format}).Workload))
	}
}

func TestTableRowsThatAreRefused(t *testing.T) {
	const msr, spc = "1,db,0,Read,8192,4096,7\n", "0,16,4096,r,0.5\n"
	for text, want := range map[string]string{
		msr + "2,db,0,Read,7.01461E+09,4096,7":                                  `t:2: the offset is "7.01461E+09", which a spreadsheet may have rounded`,
		"2;db;0;Read;1,28E+11;4096;7":                                           `t:1: the offset is "1,28E+11", which a spreadsheet may have rounded`,
		"0;16.000;4096;r;0,5":                                                   `t:1: the offset is "16.000": want a whole number`,
		`0,16,"4,096",r,0.5`:                                                    `t:1: the size is "4,096": want a whole number`,
		"0,-16,4096,r,0.5\n" + spc:                                              `t:1: the offset is "-16"`,
		"0,n/a,4096,r,0.5\n" + spc:                                              `t:1: the offset is "n/a"`,
		"0,16,4096,x,0.5\n" + spc:                                               `t:1: the operation is "x": want R or W`,
		spc + ",16,4096,r,0.5":                                                  `t:2: the device is ""`,
		spc + "1,16,4096,r,0.5":                                                 `t:2: "1" is a second device, after "0"`,
		spc + "0,36028797018963968,4096,r,0.5":                                  "t:2: the offset 36028797018963968 is out of range",
		spc + "noise\n" + spc:                                                   `t:2: "noise" is inside the trace`,
		msr + "2,db,0,Read,8192,40":                                             "t:2: the row has 6 columns, and MSR Cambridge's table (Timestamp, Hostname, DiskNumber, Type, Offset, Size, ResponseTime) has 7",
		msr + "128200000000003100,db":                                           "t:2: the row has 2 columns",
		msr + "2,db,0,Flush,8192,4096,7":                                        `t:2: the operation is "Flush": want Read or Write`,
		"0,R,8192,4096,1\n0,R,8,192,4096,2":                                     "t:2: the row has 6 columns, and Alibaba's",
		"1,db,0,\"Read\nmore\",0,512,7\n" + msr:                                 "t:1: a quote is not closed",
		"0,16,4096,r,0.5 0,24,4096,r,0.6":                                       "t:1: several lines have run together",
		"0,R,100,4096,1":                                                        "t:1: 4096 bytes at byte 100 are not aligned",
		"0.5 0 16 8 1\n0.6 0 16 8 x":                                            `t:2: the flags are "x"`,
		"0.5 0 16 8 1\n0.6 0 16 36028797018963968 1":                            "t:2: the size 36028797018963968 is out of range",
		"ASU,LBA,Size,Opcode,Timestamp":                                         "t: the trace has no request",
		"ASU,LBA,Size,Opcode,Timestamp,more\n" + spc:                            "t:2: the row has 5 columns, and the header has 6",
		"Timestamp,Response,IOType,LUN,Offset,Size\n" + "1.5,0.1,R,0,8192,4096": "t:1: not a trace",
	} {
		requireRefusal(t, text, ImportOptions{}, want)
	}
}
