package sim_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// BenchmarkFuzzing compares FuzzSimulation's runs a second with those of a target that
// does nothing, in a program that holds nothing else. Each has one worker.
//
// The rates are by the wall clock, in the last quarter of the time. Before that, many
// inputs bring new coverage, and Go spends more on reporting each than on many runs.
func BenchmarkFuzzing(b *testing.B) {
	for b.Loop() {
		simulation := fuzzingRate(b, ".", "FuzzSimulation", 4*time.Minute)
		empty := fuzzingRate(b, "./testdata/emptyfuzz", "FuzzEmpty", 24*time.Second)
		b.ReportMetric(simulation, "runs/s")
		b.ReportMetric(empty, "empty-runs/s")
		b.ReportMetric(simulation/empty, "ratio")
	}
}

func fuzzingRate(b *testing.B, folder, target string, duration time.Duration) float64 {
	program := filepath.Join(b.TempDir(), "fuzzer")
	output, err := exec.Command(testenv.NeedProgram(b, "go"), "test", "-c", "-fuzz", target, "-o", program, folder).CombinedOutput()
	require.NoError(b, err, "%s", output)

	fuzzer := exec.Command(program, "-test.run=^$", "-test.fuzz=^"+target+"$", "-test.fuzztime="+duration.String(),
		"-test.parallel=1", "-test.fuzzcachedir="+b.TempDir())
	fuzzer.Dir = folder
	output, err = fuzzer.CombinedOutput()
	require.NoError(b, err, "%s", output)
	return lateRate(b, string(output))
}

var progressLine = regexp.MustCompile(`elapsed: (\S+), execs: (\d+)`)

func lateRate(t testing.TB, output string) float64 {
	var seconds, runs []float64
	for _, line := range progressLine.FindAllStringSubmatch(output, -1) {
		elapsed, err := time.ParseDuration(line[1])
		require.NoError(t, err)
		count, err := strconv.ParseFloat(line[2], 64)
		require.NoError(t, err)
		seconds, runs = append(seconds, elapsed.Seconds()), append(runs, count)
	}
	require.GreaterOrEqual(t, len(runs), 5, "%s", output)
	// The very last line comes after the worker has stopped.
	last := len(runs) - 2
	first := last * 3 / 4
	return (runs[last] - runs[first]) / (seconds[last] - seconds[first])
}

func TestLateRate(t *testing.T) {
	require.Equal(t, 100.0, lateRate(t, `fuzz: elapsed: 0s, gathering baseline coverage: 0/42 completed
fuzz: elapsed: 51s, execs: 10 (3/sec), new interesting: 5 (total: 47)
fuzz: elapsed: 54s, execs: 40 (10/sec), new interesting: 6 (total: 48)
fuzz: elapsed: 57s, execs: 100 (20/sec), new interesting: 6 (total: 48)
fuzz: elapsed: 1m0s, execs: 400 (100/sec), new interesting: 6 (total: 48)
fuzz: elapsed: 1m1s, execs: 400 (0/sec), new interesting: 6 (total: 48)`))
}
