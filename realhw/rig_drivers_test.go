//go:build linux

package realhw

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// runRigWith runs three seeds of a small workload, with the driver at a path.
func runRigWith(t *testing.T, path string, kind artifact.Kind) rigRun {
	opened, err := artifact.Open(t.Context(), path, artifact.Options{})
	require.NoError(t, err)
	defer opened.Close()
	require.Equal(t, kind, opened.Kind)
	w := parseWorkload(t, "write 4000 16 durable\nread 4000 16\nflush\ndiscard 8 16\nwrite-zeroes 0 8\n")
	run := runRig(t, Rig{BlockSizes: []int{512}, Suites: Suites{
		SkipConformance: true, FirstSeed: 1, Seeds: 3, AllTraces: true, Artifact: opened, Workload: w,
	}})
	seeds := run.Drives[0].Seeds
	assert.Equal(t, opened.SHA256, seeds.DriverSHA256)
	assert.Equal(t, w.SHA256(), seeds.Workload.SHA256)
	assert.Empty(t, run.Drives[0].Differences)
	return run
}

func TestRigRunsAWorkloadWithAConfinedProcess(t *testing.T) {
	rigtest.NeedLong(t)
	t.Parallel()
	path := filepath.Join(t.TempDir(), "driver")
	require.NoError(t, os.WriteFile(path, hostiletest.Executable(t, "none"), 0o700))

	run := runRigWith(t, path, artifact.Executable)
	assert.Equal(t, sim.Pass, run.Verdict)
	assert.EqualValues(t, 5, run.Drives[0].Seeds.Workload.Covered)
	const written = guardBlocks + 4000
	assert.EqualValues(t, written, run.meantFor(t, written))
	var names []string
	for _, entry := range readTrace(t, filepath.Join(run.OutDir, "rig-512", "traces", "seed-1.trace")).Entries {
		if attach, ok := entry.Event.(*trace.Attach); ok {
			names = append(names, attach.Name)
		}
	}
	assert.Equal(t, run.Drives[0].Seeds.Driver, names[0])
}

func TestRigBlamesAFaultyModuleAndItsScenarioReplaysOnTheHost(t *testing.T) {
	rigtest.NeedLong(t)
	t.Parallel()
	// A module from C, since one from Go takes the guest a minute to compile.
	run := runRigWith(t, testbuild.CModule(t, testbuild.ChangedSample(t, "../corpus/drivers/c", "c->dword10 = (uint32_t)lba", "c->dword10 = (uint32_t)lba ^ 1")), artifact.Wasm)
	require.Len(t, run.Violations, 1)
	found := run.Violations[0]
	assert.Equal(t, check.BlameDriver, found.Blame)
	assert.Equal(t, check.BlameDriver, replay(t, found).Blame)
}
