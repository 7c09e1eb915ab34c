package main

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/release"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
)

var fuzzFor = flag.Duration("fuzz-for", 10*time.Second, "the processor time that each fuzzer of BenchmarkAgainstRelease gets in a round")

// BenchmarkAgainstRelease fuzzes the whole simulation in three ways: with the release's go test -fuzz,
// with this checkout's, and with this tool's narrow form. In each round they run side by side from an
// empty cache, with one worker each, until each has had the same processor time, its coordinator's included.
//
// The ratios fall as that time grows. What is saved is mostly the cost of reporting new coverage, which grows rare.
func BenchmarkAgainstRelease(b *testing.B) {
	narrow := targetNamed(b, "../..", "./sim/fuzz", "FuzzSimulation")
	plain, released := narrow, targetNamed(b, checkOutRelease(b), "./sim", "FuzzSimulation")
	plain.patterns, released.patterns = []string{everything}, []string{everything}
	fuzzers := []*fuzzer{newFuzzer(b, "release", released), newFuzzer(b, "plain", plain), newFuzzer(b, "narrow", narrow)}
	for b.Loop() {
		var round sync.WaitGroup
		for _, f := range fuzzers {
			folder := b.TempDir()
			round.Go(func() { assert.NoError(b, f.run(b.Context(), folder), f.name) })
		}
		round.Wait()
	}
	for i, f := range fuzzers {
		for unit, count := range f.done {
			rate := count / f.spent.Seconds()
			b.ReportMetric(rate, f.name+"-"+unit+"/s")
			if base := fuzzers[0]; i > 0 {
				b.ReportMetric(rate/(base.done[unit]/base.spent.Seconds()), f.name+"-"+unit+"-ratio")
			}
		}
	}
}

func checkOutRelease(b *testing.B) (folder string) {
	git := exec.Command(testenv.NeedProgram(b, "git"), "-C", "../..", "archive", "--format=zip", release.Commit)
	packed, err := git.Output()
	if err != nil {
		testenv.Lack(b, fmt.Errorf("the history of this checkout does not reach the release, %s: %w", release.Commit, err))
	}
	files, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	require.NoError(b, err)
	folder = b.TempDir()
	require.NoError(b, os.CopyFS(folder, files))
	return folder
}

// fuzzer is a built target, and the totals of its rounds.
type fuzzer struct {
	name, program string
	target        target
	done          map[string]float64
	spent         time.Duration
}

// newFuzzer adds testdata/tally.go to the simtest that it builds, since Go counts only runs,
// and runs that did less would be no gain.
func newFuzzer(b *testing.B, name string, t target) *fuzzer {
	const anchor = "\t\tif result.Verdict != sim.Pass {\n\t\t\tt.Fatal("
	simtest := filepath.Join(t.root, "sim", "simtest", "simtest.go")
	overlay := overlayFlag(b, map[string]string{
		simtest: changed(b, simtest, anchor, "tally(result)\n"+anchor),
		filepath.Join(filepath.Dir(simtest), "tally.go"): texttest.ReadFile(b, "testdata/tally.go"),
	})
	f := &fuzzer{name: name, program: filepath.Join(b.TempDir(), "fuzzer"), target: t, done: map[string]float64{}}
	require.NoError(b, t.build(b.Context(), f.program, overlay))
	return f
}

func (f *fuzzer) run(ctx context.Context, folder string) error {
	var output strings.Builder
	tallyFile := filepath.Join(folder, "tally")
	command := f.target.command(ctx, f.program, folder, settings{each: time.Hour, workers: 1})
	command.Env = append(command.Environ(), "TALLY_FILE="+tallyFile)
	command.Stdout, command.Stderr, command.SysProcAttr = &output, &output, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGINT}
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for isStopping := false; ; {
		select {
		case <-time.After(100 * time.Millisecond):
			if !isStopping && groupTime(command.Process.Pid) >= *fuzzFor {
				isStopping = command.Process.Signal(os.Interrupt) == nil
			}
		case err := <-ended:
			return f.add(readOutcome(output.String(), err), command.ProcessState, tallyFile)
		}
	}
}

func (f *fuzzer) add(o outcome, state *os.ProcessState, tallyFile string) error {
	if o.verdict != clean {
		return fmt.Errorf("%s: %s", o.verdict, o.output)
	}
	tally, err := os.ReadFile(tallyFile)
	if err != nil {
		return err
	}
	var requests, commands float64
	if _, err := fmt.Sscan(string(tally), &requests, &commands); err != nil {
		return err
	}
	f.done["runs"] += float64(o.executions)
	f.done["requests"] += requests
	f.done["commands"] += commands
	// These take in the worker, which the coordinator has waited for.
	f.spent += state.UserTime() + state.SystemTime()
	return nil
}

// groupTime returns the processor time of the living members of a process group.
func groupTime(group int) (total time.Duration) {
	// These count from the field after the command's name: see proc_pid_stat(5).
	const groupField, userField, systemField, tick = 2, 11, 12, 10 * time.Millisecond
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may have ended
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > systemField && fields[groupField] == strconv.Itoa(group) {
			user, _ := strconv.Atoi(fields[userField])
			system, _ := strconv.Atoi(fields[systemField])
			total += time.Duration(user+system) * tick
		}
	}
	return total
}
