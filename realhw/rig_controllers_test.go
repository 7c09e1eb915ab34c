//go:build linux

package realhw

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

func TestRigOnUnlikeControllers(t *testing.T) {
	for name, controller := range map[string]struct {
		Rig
		needsNewerQEMU bool
		// unfit matches the scenarios whose own specification or steps need a larger controller.
		unfit string
		// isUnlike shows that the option took effect.
		isUnlike func(*testing.T, *DriveReport) bool
	}{
		"small transfers": {
			Rig:      Rig{BlockSizes: []int{512}, ControllerOptions: []string{"mdts=1"}, Suites: Suites{DistrustFUA: true}},
			unfit:    "slots-whatever-it-says|within-the-grant",
			isUnlike: func(t *testing.T, d *DriveReport) bool { return readProfile(t, d).Device.TransferPages == 2 },
		},
		"a queue of two": {
			Rig: Rig{BlockSizes: []int{4096}, ControllerOptions: []string{"mqes=1"}, Suites: Suites{DistrustFUA: true}}, needsNewerQEMU: true,
			unfit:    "replaced-under-load|first-permit-allows-the-overlap",
			isUnlike: func(t *testing.T, d *DriveReport) bool { return readProfile(t, d).Device.QueueEntries == 2 },
		},
		// FUA is trusted here, since the cut must lose nothing at all.
		"no cache": {
			Rig: Rig{BlockSizes: []int{512}, NamespaceOptions: []string{"write-cache=off"}},
			isUnlike: func(_ *testing.T, d *DriveReport) bool {
				return d.WriteCache == CacheDisabled && d.PowerCuts[0].Unpromised.Writes == 0
			},
		},
		"namespace 7": {
			Rig:      Rig{BlockSizes: []int{4096}, Namespace: 7, Suites: Suites{DistrustFUA: true}},
			isUnlike: func(_ *testing.T, d *DriveReport) bool { return d.Namespace == 7 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			rigtest.NeedLong(t)
			t.Parallel()
			rig := controller.Rig
			if controller.needsNewerQEMU {
				rig.QEMU = rigtest.NewerQEMU(t)
			}
			rig.Scenarios, rig.StatusCases, rig.FirstSeed, rig.Seeds, rig.PowerCuts = rigCorpus(t, ""), true, 1, 25, 1
			run := runRig(t, rig)
			require.Equal(t, sim.Pass, run.Verdict)
			drive := run.Drives[0]
			assert.True(t, controller.isUnlike(t, drive))
			assert.Empty(t, drive.Differences)
			for line := range strings.Lines(rigExceptions(drive)) {
				assert.Regexp(t, explainedException+"|/("+controller.unfit+`)\.scenario: it cannot be fitted`, line)
			}
		})
	}
}

func TestRigRefusesBadOptions(t *testing.T) {
	rigtest.Need(t)
	t.Parallel()
	for reason, rig := range map[string]Rig{
		"not of the form name=value":     {ControllerOptions: []string{"mdts"}},
		"the rig sets itself":            {NamespaceOptions: []string{"drive=other"}},
		"ids from 1 to 256":              {Namespace: 257},
		"QEMU cannot be run":             {QEMU: "./no-such-qemu"},
		"'nvme.no-such' not found":       {ControllerOptions: []string{"no-such=1"}},
		"nvme-ns device: Parameter 'ms'": {NamespaceOptions: []string{"ms=0,nsid=9"}},
	} {
		rig.BlockSizes, rig.Seeds, rig.OutDir = []int{512}, 1, t.TempDir()
		index := filepath.Join(rig.OutDir, "traces.index")
		require.NoError(t, os.WriteFile(index, []byte("an earlier run's"), 0o600))
		report, err := RunInRig(t.Context(), rig)
		assert.Equal(t, "an earlier run's", texttest.ReadFile(t, index))
		assert.Nil(t, report)
		assert.ErrorAs(t, err, new(*vm.OptionError))
		assert.ErrorContains(t, err, reason)
	}
}

func TestRigKeepsTheResultsOfAGuestThatFreezes(t *testing.T) {
	rigtest.NeedLong(t)
	t.Parallel()
	folder := t.TempDir()
	qemu, pidFile := filepath.Join(folder, "qemu"), filepath.Join(folder, "pid")
	script := fmt.Sprintf("#!/bin/sh\necho $$ > %s\nexec %s \"$@\"\n", pidFile, testenv.NeedProgram(t, "qemu-system-x86_64"))
	require.NoError(t, os.WriteFile(qemu, []byte(script), 0o700))
	freeze := func(progress string) {
		if strings.HasSuffix(progress, "seeds from 1") {
			pid, err := strconv.Atoi(strings.TrimSpace(texttest.ReadFile(t, pidFile)))
			if assert.NoError(t, err) {
				assert.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
			}
		}
	}
	weak := corpustest.Spec(t, "iommu-only")
	report, err := RunInRig(t.Context(), Rig{
		BlockSizes: []int{512}, QEMU: qemu, ProgressTimeout: 20 * time.Second, OnProgress: freeze, OutDir: t.TempDir(),
		Suites: Suites{Scenarios: rigCorpus(t, "scenarios/wrong-lba."), Spec: weak, FirstSeed: 1, Duration: time.Hour},
	})
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.Contains(t, strings.Join(report.Inconclusive, "\n"), "no progress for 20s")
	require.Equal(t, sim.Violation, report.Verdict)
	assert.Equal(t, check.Refinement, report.Violations[0].Check)
	assert.FileExists(t, report.Violations[0].Trace)
	assert.NotEmpty(t, report.Drives[0].Conformance)
	assert.NotZero(t, report.Drives[0].BytesWritten)
	assert.Contains(t, string(printed(t, WriteText, report)), "not verified")
	printed(t, WriteHTML, report)
}
