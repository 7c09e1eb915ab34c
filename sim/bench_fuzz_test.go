package sim_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// BenchmarkFuzzing compares FuzzSimulation's runs a second with those of a target
// that does nothing, in a program that holds nothing else.
func BenchmarkFuzzing(b *testing.B) {
	simulation, empty := buildFuzzer(b, ".", "FuzzSimulation"), buildFuzzer(b, "./testdata/emptyfuzz", "FuzzEmpty")
	for b.Loop() {
		simulation.fuzz(b)
		empty.fuzz(b)
	}
	b.ReportMetric(simulation.perSecond(), "runs/s")
	b.ReportMetric(empty.perSecond(), "empty-runs/s")
	b.ReportMetric(simulation.perSecond()/empty.perSecond(), "ratio")
}

type fuzzer struct {
	folder, target, program, cache string
	runs, processorSeconds         float64
}

func (f *fuzzer) perSecond() float64 { return f.runs / f.processorSeconds }

func buildFuzzer(b *testing.B, folder, target string) *fuzzer {
	f := &fuzzer{folder: folder, target: target, program: filepath.Join(b.TempDir(), "fuzzer"), cache: b.TempDir()}
	output, err := exec.Command(testenv.NeedProgram(b, "go"), "test", "-c", "-fuzz", target, "-o", f.program, folder).CombinedOutput()
	require.NoError(b, err, "%s", output)
	return f
}

var executions = regexp.MustCompile(`(?s).*execs: (\d+)`)

// fuzz has one worker go on from the inputs found so far. The time is the worker's and the coordinator's.
func (f *fuzzer) fuzz(b *testing.B) {
	command := exec.Command(f.program, "-test.run=^$", "-test.fuzz=^"+f.target+"$", "-test.fuzztime=10s",
		"-test.parallel=1", "-test.fuzzcachedir="+f.cache)
	command.Dir = f.folder
	output, err := command.CombinedOutput()
	require.NoError(b, err, "%s", output)
	last := executions.FindSubmatch(output)
	require.NotNil(b, last, "%s", output)
	runs, err := strconv.ParseFloat(string(last[1]), 64)
	require.NoError(b, err)
	f.runs += runs
	f.processorSeconds += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
}
