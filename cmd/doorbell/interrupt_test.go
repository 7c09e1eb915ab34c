//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// child prepares a process, which is killed if it ignores what the test does to end it.
func child(t *testing.T, name string, args ...string) *exec.Cmd {
	// A shell may start the tests with SIGINT ignored. A child inherits that, but not a handler.
	handled := make(chan os.Signal, 1)
	if signal.Ignored(os.Interrupt) {
		signal.Notify(handled, os.Interrupt)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = t.TempDir()
	return cmd
}

// interruptAt sends SIGINT once the standard error has a line with the cue, and returns the standard output.
func interruptAt(t *testing.T, cmd *exec.Cmd, isCue func(line string) bool) string {
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan() && !isCue(lines.Text()); {
	}
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.Copy(io.Discard, stderr)
	require.NoError(t, err)
	require.EqualError(t, cmd.Wait(), "exit status 3")
	return stdout.String()
}

func TestInterruptedRunPrintsResultsSoFar(t *testing.T) {
	for _, length := range []string{"--seeds=1000000000", "--duration=1h"} {
		stdout := interruptAt(t, child(t, "doorbell-eager", "run", "--jobs=1", length), func(line string) bool {
			return !strings.Contains(line, " 0 runs")
		})
		require.Regexp(t, `(?m)^INCONCLUSIVE: [1-9][\d,]* runs? from seed 1; .*; interrupted$`, stdout)
	}
}

func TestInterruptedReplayPrintsResultsSoFar(t *testing.T) {
	cmd := child(t, "doorbell", "replay", "--json", "--trace")
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "a"), []byte("doorbell-scenario 1\nwrite r1 0 8\n"), 0o600))
	// The traces are more than a pipe holds, so the replay cannot end before the signal.
	cmd.Args = append(cmd.Args, strings.Fields(strings.Repeat("a ", 5000))...)
	stdout := interruptAt(t, cmd, func(string) bool { return true })
	require.Contains(t, stdout, `"interrupted": true`)
	require.Contains(t, stdout, `"verdict": "pass"`)
	require.Contains(t, stdout, "a: it had not ended")
}

func TestInterruptEndsACommandThatWaitsForInput(t *testing.T) {
	for _, args := range [][]string{{"log", "show"}, {"log", "verify"}, {"spec", "check"}, {"replay"}, {"run", "--spec"}} {
		cmd := child(t, "doorbell", append(args, "pipe")...)
		path := filepath.Join(cmd.Dir, "pipe")
		require.NoError(t, syscall.Mkfifo(path, 0o600))
		require.NoError(t, cmd.Start())
		// This returns when the command has opened the other end.
		pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		require.EqualError(t, cmd.Wait(), "signal: interrupt", args)
		require.NoError(t, pipe.Close())
	}
}

func TestAClosedPipeLosesNoReport(t *testing.T) {
	for _, args := range [][]string{{"run", "--seeds", "5"}, {"replay", "--trace"}, {"replay", "--trace", "--json"}} {
		cmd := child(t, "doorbell", append(args, "--junit", "report.xml")...)
		reader, closed, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		cmd.Stdout, cmd.Stderr = closed, closed
		require.EqualError(t, cmd.Run(), "exit status 2", args)
		require.NoError(t, closed.Close())
		report, err := os.ReadFile(filepath.Join(cmd.Dir, "report.xml"))
		require.NoError(t, err, args)
		require.Contains(t, string(report), `failures="0" errors="0"`)
	}
}

func TestAClosedPipeDoesNotEndACommandThatFillsAFolder(t *testing.T) {
	cmd := child(t, "doorbell-eager", "run", "--seeds", "300", "--lie", "drop-write")
	reader, closed, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	defer closed.Close()
	cmd.Stdout, cmd.Stderr = closed, closed
	require.EqualError(t, cmd.Run(), "exit status 1")
	require.DirExists(t, filepath.Join(cmd.Dir, "doorbell-out"))
}

func TestAReportThatDoesNotFitLeavesTheLastOne(t *testing.T) {
	cmd := child(t, "sh", "-c", "echo last >page; trap '' XFSZ; ulimit -f 1; doorbell run --seeds 5 --html page")
	require.EqualError(t, cmd.Run(), "exit status 2")
	left, err := os.ReadDir(cmd.Dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
	page, err := os.ReadFile(filepath.Join(cmd.Dir, "page"))
	require.NoError(t, err)
	require.Equal(t, "last\n", string(page))
}
