//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

var wallTimes = regexp.MustCompile(`(?m) in [\d.]+m?s$| time="[^"]*"`)

// everyReport runs a command for its text and its JSON, and returns all that it wrote, less the times.
func everyReport(t *testing.T, want exitStatus, args ...string) map[string]string {
	t.Chdir(t.TempDir())
	reports := map[string]string{}
	for _, flags := range []string{"--junit=junit.xml --html=page.html", "--json"} {
		status, stdout, stderr := executed(append(args, strings.Fields(flags)...)...)
		require.Equal(t, want, status, stderr)
		reports[flags] = wallTimes.ReplaceAllString(stdout, "")
	}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			reports[path] = wallTimes.ReplaceAllString(string(data), "")
		}
		return err
	}))
	return reports
}

// The shards are run by the Slurm recipe, with the test in the scheduler's place.
func TestMergePrintsWhatOneMachineWould(t *testing.T) {
	recipe, err := filepath.Abs("../../docs/recipes/slurm-array.sbatch")
	require.NoError(t, err)
	for status, flags := range map[exitStatus]string{exitPass: "--seeds=30", exitViolation: "--seeds=7 --lie=drop-write"} {
		var files []string
		dir := filepath.Join(t.TempDir(), "the shards")
		for shard := 3; shard > 0; shard-- {
			task := child(t, "sh", append([]string{recipe, dir, "3"}, strings.Fields(flags)...)...)
			task.Env = append(os.Environ(), fmt.Sprint("SLURM_ARRAY_TASK_ID=", shard))
			out, _ := task.CombinedOutput()
			require.Empty(t, string(out))
			require.NoError(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("shard-", shard))))
			files = append(files, filepath.Join(dir, fmt.Sprintf("shard-%d.json", shard)))
		}
		whole := everyReport(t, status, strings.Fields("run "+flags)...)
		require.Equal(t, whole, everyReport(t, status, append([]string{"merge"}, files...)...))

		for message, args := range map[string][]string{
			"1 of 3 shards missing: 3": files[1:], "are the same shard": append(files, files[0]),
			"would replace the shard": append([]string{"--junit", files[0]}, files...), "no such file": {"lost.json"},
		} {
			status, stdout, stderr := executed(append([]string{"merge"}, args...)...)
			require.Equal(t, exitUsage, status)
			require.Contains(t, stderr, message)
			require.Empty(t, stdout)
		}
	}
}

func frontierOf(t *testing.T, checkpoint string) uint64 {
	var saved struct{ Progress struct{ Frontier uint64 } }
	if data, err := os.ReadFile(checkpoint); err == nil {
		require.NoError(t, json.Unmarshal(data, &saved), "a checkpoint is whole at every moment")
	}
	return saved.Progress.Frontier
}

func TestACampaignResumesAfterAnySignal(t *testing.T) {
	testenv.NeedLong(t)
	const seeds = 5000
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	args := []string{"run", "--json", "--jobs=2", fmt.Sprint("--seeds=", seeds), "--lie=ignore-fua"}
	whole, err := child(t, "doorbell", args...).Output()
	require.EqualError(t, err, "exit status 1")

	args = append(args, "--checkpoint", checkpoint)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		before, cmd := frontierOf(t, checkpoint), child(t, "doorbell", args...)
		require.NoError(t, cmd.Start())
		for deadline := time.Now().Add(time.Minute); frontierOf(t, checkpoint) == before; time.Sleep(time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "no progress was saved")
		}
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
		require.Less(t, frontierOf(t, checkpoint), uint64(seeds), "%v came too late", signal)
	}
	var stderr strings.Builder
	last := child(t, "doorbell", args...)
	last.Stderr = &stderr
	resumed, err := last.Output()
	require.EqualError(t, err, "exit status 1")
	require.Regexp(t, "^doorbell: resuming after [1-9]", stderr.String())
	require.Equal(t, string(whole), string(resumed))
}
