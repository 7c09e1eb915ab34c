package realhw

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

func TestTheModelPassesAsADrive(t *testing.T) {
	scripts := corpusScenarios(t)
	for name, c := range map[string]struct {
		drive  model.Config
		window fence.Window
	}{
		"512":          {model.Config{Capacity: 1 << 34, MaxTransferPages: 1024}, fence.Window{Blocks: 1 << 34}},
		"4096":         {model.Config{BlockBytes: 4096, DoorbellStride: 2, Scatter: 1, ReadyPolls: 2}, fence.Window{Blocks: 1 << 20}},
		"small window": {model.Config{Deallocated: nvme.DeallocatedOnes, MaxZeroesPages: 64, MaxDiscard: 999}, fence.Window{First: 70001, Blocks: MinWindowBlocks}},
	} {
		t.Run(name, func(t *testing.T) {
			drive := newFakeDrive(t, c.drive)
			config := drive.config(Suites{Scenarios: scripts, FirstSeed: 1, Seeds: 6})
			config.First, config.Blocks = c.window.First, c.window.Blocks
			report, d := mustRun(t, config)
			assert.Empty(t, report.Violations)
			assert.Empty(t, report.Inconclusive)
			assert.Empty(t, d.Differences)
			assert.EqualValues(t, 2, d.FenceRefusals, "two loose specifications let by a Verify, and an LBA near 2^64")
			assert.Empty(t, drive.changedOutside(c.window))
			assert.Empty(t, drive.bus.Mappings)
			assert.Equal(t, Seeds{First: 1, Run: 6, Passed: 6}, d.Seeds)
			for i, command := range []string{"write", "flush", "read"} {
				assert.Equal(t, command, d.MediatedLatency[i].Command)
				assert.Greater(t, d.MediatedLatency[i].P50, d.Latency[i].P50, "the mediator reads this clock more often")
			}
			assert.Equal(t, GuardsWhole, d.Guards)
			assert.Equal(t, drive.writtenBytes, d.BytesWritten)
			counts := map[Status]int{}
			for _, outcome := range d.Scenarios {
				if counts[outcome.Status]++; outcome.Status == Skipped {
					assert.Regexp(t, "^a (power cut|drive) cannot be", outcome.Detail, outcome.Name)
				}
			}
			assert.Greater(t, counts[Passed], len(scripts)*4/5)
			assert.EqualValues(t, counts[Passed]+counts[Reduced]+6, report.Runs)
		})
	}
}

func TestScenariosAreFittedOrSaySo(t *testing.T) {
	const past32Bits = "device blocks=0x200000000\nwrite r1 0x100000008 8\nmove r1 lba-32-bits\npropose r1\nexpect r1 rejected mismatch lba\nfinish r1\n"
	for name, c := range map[string]struct {
		body    string
		weak    bool
		status  Status
		verdict sim.Verdict
	}{
		"folded into the window":   {"write r1 1000000 8\nfinish r1\nexpect r1 ok\n", false, Passed, sim.Pass},
		"no such LBA":              {past32Bits, false, Reduced, sim.Pass},
		"a power cut":              {oneWrite + "power-cut\n", false, Skipped, sim.Inconclusive},
		"wrong on any geometry":    {"write r1 0 8\nfinish r1\nexpect r1 failed\n", false, Inconclusive, sim.Inconclusive},
		"breaks nothing after all": {"violates order\n" + oneWrite, false, Inconclusive, sim.Inconclusive},
		"a move":                   {"write r1 100 8\nmove r1 set-lba 200\npropose r1\nexpect r1 rejected mismatch lba\nfinish r1\n", false, Passed, sim.Pass},
		"a move under a weak spec": {"write r1 100 8\nmove r1 set-lba 200\npropose r1\nexpect r1 rejected mismatch lba\nfinish r1\n", true, Failed, sim.Violation},
	} {
		config := newFakeDrive(t, model.Config{}).config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, c.body)})
		if config.First, config.Blocks = 9000, MinWindowBlocks; c.weak {
			config.Spec = corpustest.Spec(t, "iommu-only")
		}
		report, d := mustRun(t, config)
		assert.Equal(t, c.status, d.Scenarios[0].Status, "%s: %s", name, d.Scenarios[0].Detail)
		assert.Equal(t, c.verdict, report.Verdict, name)
	}
}

func TestUnderAnotherSpecOnlyWhatPassesInTheSimulatorPasses(t *testing.T) {
	scripts := corpusScenarios(t)
	weak, verdicts := corpustest.Spec(t, "iommu-only"), map[sim.Verdict]int{}
	_, d := mustRun(t, newFakeDrive(t, model.Config{}).config(Suites{SkipConformance: true, Scenarios: scripts, Spec: weak}))
	var simulator sim.Simulator
	for i, script := range scripts {
		result, err := simulator.Run(script, sim.Options{Spec: weak})
		require.NoError(t, err)
		if verdicts[result.Verdict]++; result.Verdict != sim.Pass && script.Violates == "" {
			assert.NotEqual(t, Passed, d.Scenarios[i].Status, script.File)
		}
		if result.Verdict == sim.Inconclusive {
			assert.NotEqual(t, Reduced, d.Scenarios[i].Status, script.File)
		}
	}
	require.NotZero(t, verdicts[sim.Violation])
	require.NotZero(t, verdicts[sim.Inconclusive])
}

// The second run writes to the same blocks in the same order, so only the execution tells its data from the first's.
func TestDroppedWritesAreCaughtOnASeedsSecondRun(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	config := drive.config(Suites{SkipConformance: true, FirstSeed: 1, Seeds: 1, Scenarios: parseScenarios(t, "write r1 900000 8\nfinish r1\n")})
	config.OutDir = t.TempDir()
	for range 2 {
		report, _ := mustRun(t, config)
		require.Equal(t, sim.Pass, report.Verdict)
	}
	drive.onCommand = func(c *nvme.Command) {
		if c.Opcode() == nvme.OpWrite && !isGuard(c) {
			makeNoOp(c)
		}
	}
	report, d := mustRun(t, config)
	require.Equal(t, Failed, d.Scenarios[0].Status)
	require.Equal(t, Seeds{First: 1, Run: 1}, d.Seeds)
	require.Equal(t, GuardsWhole, d.Guards)
	require.NotNil(t, report.findViolation(check.Order, check.BlameDevice))
	for _, v := range report.Violations {
		require.Equal(t, check.BlameDevice, v.Blame, v.Message)
		_, err := scenario.ReadFile(v.Scenario)
		require.NoError(t, err)
		require.NotNil(t, sim.Judge(readTrace(t, v.Trace)).Broke(v.Check))
	}
}

func TestBreachesAreApartFromDifferences(t *testing.T) {
	for opcode, isBreach := range map[nvme.Opcode]bool{nvme.OpWriteZeroes: true, nvme.OpDatasetManagement: false} {
		drive := newFakeDrive(t, model.Config{})
		drive.onOpcode(opcode, makeNoOp)
		report, d := mustRun(t, drive.config(Suites{}))
		require.Equal(t, isBreach, len(d.Breaches) > 0, d.Breaches)
		require.Equal(t, !isBreach, len(d.Differences) > 0, d.Differences)
		require.Equal(t, isBreach, report.findViolation(CheckConformance, check.BlameDevice) != nil)
		require.Equal(t, !isBreach, report.Verdict == sim.Pass)
	}
}

func TestADriveThatFallsSilentEndsTheRun(t *testing.T) {
	for _, suites := range []Suites{{Seeds: 50}, {SkipConformance: true, Seeds: 50}, {SkipConformance: true, Scenarios: parseScenarios(t, oneWrite, oneWrite)}} {
		drive := newFakeDrive(t, model.Config{})
		config := drive.config(suites)
		config.OnProgress = func(string) { drive.mute = true }
		report, err := Run(t.Context(), config)
		require.ErrorAs(t, err, new(*UnavailableError))
		require.Equal(t, sim.Violation, report.Verdict)
		for _, v := range report.Violations {
			require.Equal(t, check.BlameDevice, v.Blame, v.Message)
		}
		require.Zero(t, report.Runs)
		require.Empty(t, report.Drives[0].Guards)
		require.Less(t, report.Elapsed, 3*time.Minute, fmt.Sprint(suites))
	}
}

func TestADriveThatVanishesIsNoPass(t *testing.T) {
	for _, suites := range []Suites{{}, {SkipConformance: true, Seeds: 50}} {
		drive := newFakeDrive(t, model.Config{})
		drive.onCommand = func(*nvme.Command) {
			if len(drive.changed) > 20 {
				drive.deadReads = 1 << 30
			}
		}
		report, err := Run(t.Context(), drive.config(suites))
		require.ErrorAs(t, err, new(*UnavailableError))
		require.NotEqual(t, sim.Pass, report.Verdict)
		require.Less(t, report.Elapsed, 3*time.Minute)
	}
}
