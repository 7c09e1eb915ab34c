package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	logSamplePath = "../../mediator/commitlog/testdata/v1.commitlog"
	logSampleEnd  = "pass: 956 bytes, head b621b484f4a91e1fe288a65e61ef143d42c941c7ac55beac485f2c828c971bd1\n"
)

func logSample(t *testing.T) []byte {
	data, err := os.ReadFile(logSamplePath)
	require.NoError(t, err)
	return data
}

// runLogOn runs "doorbell log" on a file that holds data.
func runLogOn(t *testing.T, data []byte, args ...string) (status exitStatus, stdout, stderr string) {
	path := filepath.Join(t.TempDir(), "the.log")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return executed(slices.Concat([]string{"log"}, args, []string{path})...)
}

func TestLogShow(t *testing.T) {
	status, stdout, _ := runLogOn(t, logSample(t), "show")
	require.Equal(t, exitPass, status)
	require.Equal(t, `
       1 start
       2 intent  request=10 write lba=100 blocks=8 fua
       3 intent  request=11 read lba=32126 blocks=24
       4 outcome request=10 intent=2 status=success
       ? in doubt: 3 intent  request=11 read lba=32126 blocks=24
       5 start
       6 intent  request=12 write lba=100 blocks=8 fua
       7 intent  request=13 dataset-management lba=200 blocks=16
       8 intent  request=14 flush
       9 outcome request=12 intent=6 status=write-fault
      10 dropped request=14 intent=8
       ? in doubt: 7 intent  request=13 dataset-management lba=200 blocks=16
`+logSampleEnd, "\n"+stdout)
}

func TestLogShowJSON(t *testing.T) {
	_, stdout, _ := runLogOn(t, logSample(t), "show", "--json")
	type entry struct {
		Sequence, Request, LBA, Blocks, Intent int
		Kind, Opcode, Status                   string
		FUA                                    bool
		InDoubt                                []entry `json:"in_doubt"`
	}
	var shown struct {
		Records []entry
		InDoubt []entry `json:"in_doubt"`
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &shown))
	require.Len(t, shown.Records, 10)
	require.Equal(t, entry{Sequence: 2, Kind: "intent", Request: 10, Opcode: "write", LBA: 100, Blocks: 8, FUA: true}, shown.Records[1])
	require.Equal(t, entry{Sequence: 9, Kind: "outcome", Request: 12, Intent: 6, Status: "write-fault"}, shown.Records[8])
	require.Equal(t, shown.Records[2:3], shown.Records[4].InDoubt)
	require.Equal(t, shown.Records[6:7], shown.InDoubt)
}

func TestLogVerifyReadsStandardInput(t *testing.T) {
	var stdout strings.Builder
	command := newLogCommand()
	command.SetArgs([]string{"verify", "-"})
	command.SetIn(bytes.NewReader(logSample(t)))
	command.SetOut(&stdout)
	require.NoError(t, command.Execute())
	require.Equal(t, "records: 10 (starts 2, intents 5, outcomes 2, dropped 1)\nin doubt: 2, latest [3 7]\n"+logSampleEnd, stdout.String())
}

func TestLogVerdicts(t *testing.T) {
	sample := logSample(t)
	flipped := func(at int) []byte { return slices.Concat(sample[:at], []byte{^sample[at]}, sample[at+1:]) }
	for _, c := range []struct {
		data       []byte
		status     exitStatus
		text, json string
	}{
		{sample, exitPass, logSampleEnd, `"verdict":"pass","bytes":956,"torn_bytes":0`},
		{nil, exitInconclusive, "inconclusive: 0 bytes", `"verdict":"inconclusive","bytes":0`},
		{sample[:20], exitInconclusive, "inconclusive: 20 bytes", `"verdict":"inconclusive","bytes":20`},
		{slices.Concat(sample, make([]byte, 9)), exitPass, "torn tail: 9 bytes at offset 956", `"torn_bytes":9`},
		{flipped(100), exitViolation, "damage at offset 76", `"verdict":"violation","damage":{"offset":76,`},
		{flipped(12), exitViolation, "damage at offset 0", `"damage":{"offset":0,`},
	} {
		for _, subcommand := range []string{"show", "verify"} {
			status, stdout, stderr := runLogOn(t, c.data, subcommand)
			require.Equal(t, c.status, status)
			require.Contains(t, stdout, c.text)
			require.Equal(t, status == exitViolation, strings.Contains(stderr, "the.log: commit log damaged at offset"))

			status, stdout, _ = runLogOn(t, c.data, subcommand, "--json")
			require.Equal(t, c.status, status)
			require.True(t, json.Valid([]byte(stdout)), stdout)
			require.Contains(t, stdout, c.json)
		}
	}
}

// logFolder returns a copy of the version 2 sample, which holds the records of the version 1 sample.
func logFolder(t *testing.T) string {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("../../mediator/commitlog/testdata/v2")))
	require.NoError(t, os.Mkdir(filepath.Join(folder, "incidents"), 0o700))
	return folder
}

func TestLogShowsAFolderAsItDoesAFile(t *testing.T) {
	for _, c := range []struct {
		args   []string
		ending string
	}{{nil, "pass: "}, {[]string{"--json"}, `"bytes":`}} {
		_, ofFile, _ := executed(append([]string{"log", "show", logSamplePath}, c.args...)...)
		status, ofFolder, _ := executed(append([]string{"log", "show", logFolder(t)}, c.args...)...)
		require.Equal(t, exitPass, status)
		require.Contains(t, ofFolder, ofFile[:strings.LastIndex(ofFile, c.ending)])
	}
}

func TestLogVerdictsOfAFolder(t *testing.T) {
	const first, second, third = "000000000001.commitlog", "000000000002.commitlog", "000000000003.commitlog"
	for _, c := range []struct {
		remove     []string
		cut, read  string
		status     exitStatus
		text, json string
	}{
		{status: exitPass, text: "segments: 3\npass: 1548 bytes, head b621", json: `"first_sequence":1,"segments":3,"last_segment":"` + third},
		{remove: []string{first}, status: exitPass, text: "first record: 7;", json: `"first_sequence":7,"segments":2`},
		{read: second, status: exitPass, text: "first record: 7;", json: `"first_sequence":7`},
		{remove: []string{first, second}, status: exitInconclusive, text: "inconclusive: 230 bytes", json: `"segments":1`},
		{cut: third, status: exitPass, text: "torn tail: 66 bytes at the end of " + third, json: `"torn_bytes":66`},
		{cut: first, status: exitViolation, text: "damage at offset 0 of " + first, json: `"damage":{"segment":"` + first + `","offset":0,`},
		{remove: []string{second}, status: exitViolation, text: "damage at offset 0 of " + second, json: `"reason":"the segment is missing"`},
	} {
		folder := logFolder(t)
		for _, name := range c.remove {
			require.NoError(t, os.Remove(filepath.Join(folder, name)))
		}
		if c.cut != "" {
			require.NoError(t, os.Truncate(filepath.Join(folder, c.cut), 66))
		}
		for _, subcommand := range []string{"show", "verify"} {
			status, stdout, _ := executed("log", subcommand, filepath.Join(folder, c.read))
			require.Equal(t, c.status, status)
			require.Contains(t, stdout, c.text)

			status, stdout, _ = executed("log", subcommand, "--json", filepath.Join(folder, c.read))
			require.Equal(t, c.status, status)
			require.True(t, json.Valid([]byte(stdout)), stdout)
			require.Contains(t, stdout, c.json)
		}
	}
}

func TestLogRefusesBadInput(t *testing.T) {
	for _, args := range [][]string{{"show"}, {"verify"}, {"show", "--json"}, {"verify", "--json"}} {
		for _, c := range []struct{ data, message string }{
			{"some notes\n", "the.log: not a commit log"},
			{"\x89doorbelllog\x03\x00\x00\x00\xe7\x1e\xc1\xb6", "the.log: unknown commit log version 3"},
		} {
			status, stdout, stderr := runLogOn(t, []byte(c.data), args...)
			require.Equal(t, exitUsage, status)
			require.Empty(t, stdout)
			require.Contains(t, stderr, c.message)
		}
	}
	folder := t.TempDir()
	for _, args := range [][]string{
		{"log", "verify", filepath.Join(folder, "missing")}, {"log", "show", folder}, {"log", "show"}, {"log", "check", logSamplePath},
	} {
		require.Equal(t, exitUsage, execute(args, io.Discard, io.Discard), args)
	}
}

func TestLogReportsOutputThatFails(t *testing.T) {
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	require.Equal(t, exitUsage, execute([]string{"log", "show", logSamplePath}, closed, io.Discard))
}
