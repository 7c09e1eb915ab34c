package sim_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim"
)

const fuzzFile = "go test fuzz v1\n[]byte(\"0\\x00é\\r\\xff\")\n"

func TestAFuzzFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	variants := texttest.Variants(fuzzFile)
	variants["blank lines"] = "\n\t" + strings.ReplaceAll(fuzzFile, "\n", " \r\n\r\n")
	for _, text := range variants {
		assert.True(t, sim.IsFuzzFile([]byte(text)), "%q", text)
		tape, err := sim.ParseFuzzFile("f", []byte(text))
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, "0\x00é\r\xff", string(tape), "%q", text)
	}
	assert.False(t, sim.IsFuzzFile([]byte("doorbell-scenario 1\n")))
}

func TestABadFuzzFileIsRefusedAtItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"go test fuzz v2\n[]byte(\"\")\n":     `f:1: the first line must be "go test fuzz v1"`,
		"go test fuzz v1\n":                   "f: the file holds no tape",
		"go test fuzz v1\n\nuint8(1)\n":       "f:3: a tape is written",
		"go test fuzz v1\n[]byte(\"0":         "f:2: a tape is written",
		"go test fuzz v1\n[]byte('0')":        "f:2: a tape is written",
		texttest.Unmarked(fuzzFile)[0]:        texttest.NoMark,
		fuzzFile + "int(3)\n":                 "f:3: there is a second value",
		fuzzFile + strings.Repeat(" ", 1<<24): "f: the file is over the limit",
	} {
		_, err := sim.ParseFuzzFile("f", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheSeedInputsMakeEveryMoveAndMeetEveryFault(t *testing.T) {
	var sum sim.Coverage
	paths, err := filepath.Glob("testdata/fuzz/FuzzSimulation/*")
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		tape, err := sim.ParseFuzzFile("seed", data)
		require.NoError(t, err)
		result, err := sim.RunTape(tape, sim.Options{})
		require.NoError(t, err)
		sum.Add(result.Coverage)
	}
	const remedy = "go test ./sim/internal/schedule/tape -run TestWriteSeedInputs -seed-inputs"
	for _, move := range sum.Moves() {
		assert.NotZero(t, move.Strikes, "%v; run %s", move.Move, remedy)
	}
	for _, count := range append(sum.Faults(), sum.Rejections()...) {
		assert.NotZero(t, count.Times, "%s; run %s", count.Name, remedy)
	}
}

// FuzzFuzzFile reads its input as a file, and also writes it into one as go test would.
func FuzzFuzzFile(f *testing.F) {
	f.Add([]byte(fuzzFile))
	f.Add([]byte(texttest.Variants(fuzzFile)["UTF-16BE"]))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := sim.ParseFuzzFile("input", data); err != nil {
			require.ErrorContains(t, err, "input:")
		}
		tape, err := sim.ParseFuzzFile("written", fmt.Appendf(nil, "go test fuzz v1\n[]byte(%q)\n", data))
		require.NoError(t, err)
		require.Equal(t, string(data), string(tape))
	})
}
