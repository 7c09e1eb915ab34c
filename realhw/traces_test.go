package realhw

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/trace"
)

// runAndCheck runs into an output folder, and then checks that folder.
func runAndCheck(t *testing.T, drive *fakeDrive, suites Suites, out string) (*Report, *campaign.Summary) {
	t.Helper()
	config := drive.config(suites)
	config.OutDir, config.Overwrite = out, true
	report, _ := mustRun(t, config)
	summary, err := campaign.Recheck([]string{out})
	require.NoError(t, err)
	return report, summary
}

func TestTheFolderOfARunThatPassedPasses(t *testing.T) {
	suites := Suites{SkipConformance: true, Scenarios: corpusScenarios(t), FirstSeed: 1, Seeds: 20, AllTraces: true}
	report, summary := runAndCheck(t, newFakeDrive(t, model.Config{}), suites, t.TempDir())
	require.Equal(t, sim.Pass, report.Verdict)
	require.Equal(t, sim.Pass, summary.Verdict, "%v %v", summary.Failures, summary.Inconclusive)
	assert.Equal(t, report.Runs, summary.Runs)
	d, meant := report.Drives[0], 0
	for _, c := range summary.Cases {
		assert.Equal(t, trace.Drive{Model: d.Model, Serial: "MODEL-0001", Firmware: d.Firmware, Namespace: 1}, c.Drive)
		if strings.Contains(c.Note, "as it is meant to") {
			meant++
		}
	}
	assert.Greater(t, meant, 10)
}

const wrongLBA = "write r1 0 8\nmove r1 set-lba 200\nfinish r1\n"

func TestAFolderFailsForARealViolationUntilALaterRunPasses(t *testing.T) {
	out := t.TempDir()
	failing := Suites{SkipConformance: true, Spec: corpustest.Spec(t, "iommu-only"), Scenarios: parseScenarios(t, oneWrite, wrongLBA)}
	report, summary := runAndCheck(t, newFakeDrive(t, model.Config{}), failing, out)
	require.Equal(t, sim.Violation, summary.Verdict)
	assert.Equal(t, report.Violations[0].Trace, summary.Failures[0].Path)
	assert.Equal(t, "MODEL-0001", summary.Failures[0].Drive.Serial)
	assert.Empty(t, summary.Inconclusive)

	_, summary = runAndCheck(t, newFakeDrive(t, model.Config{}), Suites{SkipConformance: true, Scenarios: parseScenarios(t, oneWrite)}, out)
	assert.Equal(t, []any{sim.Pass, uint64(1), 1}, []any{summary.Verdict, summary.Runs, summary.EarlierTraces})
	assert.FileExists(t, report.Violations[0].Trace)

	_, summary = runAndCheck(t, newFakeDrive(t, model.Config{}), Suites{SkipConformance: true, Seeds: 3}, out)
	assert.Equal(t, []any{sim.Pass, uint64(1)}, []any{summary.Verdict, summary.Runs}, "the first seed stands for them")

	_, summary = runAndCheck(t, newFakeDrive(t, model.Config{}), Suites{Cases: []string{"flush"}}, out)
	assert.Equal(t, sim.Inconclusive, summary.Verdict, "the traces of earlier runs passed for this one")
}

func TestAFolderDoesNotPassForARunThatFailedOutsideItsTraces(t *testing.T) {
	report, summary := runAndCheck(t, zeroesOneMore(t), Suites{Cases: []string{"write-zeroes"}, Scenarios: parseScenarios(t, oneWrite)}, t.TempDir())
	require.Equal(t, sim.Violation, report.Verdict)
	assert.Equal(t, sim.Inconclusive, summary.Verdict)
	assert.Contains(t, summary.Inconclusive[0], `ended as "violation"`)
}

func TestAnExpectedViolationMustShowAndExcusesNoFailedCommand(t *testing.T) {
	suites := Suites{SkipConformance: true, Scenarios: parseScenarios(t, "violates refinement\n"+wrongLBA)}
	report, _ := runAndCheck(t, newFakeDrive(t, model.Config{}), suites, t.TempDir())
	path := report.Drives[0].Scenarios[0].Trace
	summary, err := campaign.Recheck([]string{path})
	require.NoError(t, err)
	assert.Equal(t, sim.Inconclusive, summary.Verdict)
	assert.Contains(t, summary.Inconclusive[0], "meant to violate refinement, and does not")

	suites.Spec = corpustest.Spec(t, "iommu-only")
	report, summary = runAndCheck(t, newFakeDrive(t, model.Config{}), suites, t.TempDir())
	require.Equal(t, sim.Pass, summary.Verdict)
	path = report.Drives[0].Scenarios[0].Trace
	other := strings.Replace(texttest.ReadFile(t, path), `"violates":"refinement"`, `"violates":"progress"`, 1)
	require.NoError(t, os.WriteFile(path, []byte(other), 0o600))
	summary, err = campaign.Recheck([]string{filepath.Dir(path)})
	require.NoError(t, err)
	assert.Equal(t, sim.Violation, summary.Verdict, "another violation than the expected one")

	const lies = "violates order\nwrite-zeroes r3 300 1\nfinish r3\nwrite r1 0 8\nfault r1 drop-write\nfinish r1\nread r2 0 8\nfinish r2\n"
	drive := newFakeDrive(t, model.Config{})
	drive.failNth(1, nvme.OpWriteZeroes, nvme.StatusInternal)
	_, summary = runAndCheck(t, drive, Suites{SkipConformance: true, Scenarios: parseScenarios(t, lies)}, t.TempDir())
	require.Len(t, summary.Failures, 1)
	assert.Equal(t, CheckCommands, summary.Failures[0].Check)
}
