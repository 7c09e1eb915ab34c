package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
)

func eachFlag(cmd *cobra.Command, visit func(*cobra.Command, *pflag.Flag)) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { visit(cmd, flag) })
	for _, below := range cmd.Commands() {
		eachFlag(below, visit)
	}
}

func TestTheGuardKnowsEveryFlagThatTakesAPath(t *testing.T) {
	takesPath, found := regexp.MustCompile(`FILE|DIR|PATH`), 0
	eachFlag(newRootCommand(), func(cmd *cobra.Command, flag *pflag.Flag) {
		if value, _ := pflag.UnquoteUsage(flag); takesPath.MatchString(value) {
			isPlace := slices.Contains(placeFlags, flag.Name) && value != "FILE"
			_, isOutput := outputFormat(cmd, flag.Name)
			assert.True(t, isOutput || isPlace || inputFlags[flag.Name] != "", "%s --%s", cmd.CommandPath(), flag.Name)
			found++
		}
	})
	assert.Greater(t, found, 50)
}

func TestAFileIsKnownByItsContents(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(data)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte("doorbell-workload 1\n"))
	require.NoError(t, packer.Close())
	for text, want := range map[string]inputfile.Kind{
		read(logSamplePath): inputfile.CommitLog,
		read("../../sim/gate/testdata/version1-pass.json"): inputfile.GateResult,
		read("../../sim/trace/testdata/version1.trace"):    "trace",
		packed.String():                                                 inputfile.Workload,
		"\ufeff\r\n# a\r\nDoorbell-Plan 1":                              "plan",
		"go test fuzz v1\n[]byte(\"\")\n":                               "fuzz file",
		"db 8 [001] 5.1: block:block_rq_issue: 8,0 R 0 () 8 + 8 [db]\n": inputfile.IOTrace,
		"COMM PID TYPE DEV BLOCK BYTES LATms\n":                         inputfile.IOTrace,
		"1,db,0,Read,0,512,7\n":                                         inputfile.IOTrace,
		"0,16,4096,r,0.5\n":                                             inputfile.IOTrace,
		"0,W,0,512,7\n":                                                 inputfile.IOTrace,
		"0.5 0 16 8 1\n":                                                inputfile.IOTrace,
		"fio version 2 iolog\n":                                         inputfile.IOTrace,
		"Input file\n259,0    1        1     0.000000000   697  Q   W 8 + 8 [a]\n": inputfile.IOTrace,
		`{"version": 1, "verdict": "pass"}`:                                        "JSON report",
		"\x00asm\x01":                                                              "wasm module",
		"<html>doorbell-scenario 1\n":                                              inputfile.Unknown,
		"# Gate\n\nversion 1 passed\n":                                             inputfile.Unknown,
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		assert.Equal(t, want, inputfile.KindOf(path), "%.40q", text)
	}
}
