package realhw

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/suite"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

func TestARefusedDriveIsNotWrittenTo(t *testing.T) {
	const capacity = 1 << 14
	window := func(first nvme.LBA, blocks nvme.Blocks) func(*Config) {
		return func(c *Config) { c.First, c.Blocks = first, blocks }
	}
	for _, c := range []struct {
		why    string
		change func(*Config)
	}{
		{"", func(*Config) {}},
		{"", window(capacity-MinWindowBlocks, 0)},
		{"confirm by giving", func(c *Config) { c.Serial = "" }},
		{"confirm by giving", func(c *Config) { c.Serial = " \t" }},
		{"left alone", func(c *Config) { c.Serial = "MODEL-0002" }},
		{"left alone", func(c *Config) { c.Serial, c.Overwrite = "MODEL-000", true }},
		{"the window", window(0, MinWindowBlocks-1)},
		{"the window", window(capacity-MinWindowBlocks+1, 0)},
		{"the window", window(1, capacity)},
		{"the window", window(capacity+1, 0)},
		{"the window", window(math.MaxUint64, capacity)},
		{"the window", window(2, math.MaxUint64)},
		{"namespace", func(c *Config) { c.Namespace = 2 }},
		{"test.scenario:3", func(c *Config) { c.Scenarios = parseScenarios(t, oneWrite, "write r1 0 1\nmove r1 no-such-move\n") }},
		{"need a command", func(c *Config) { c.PowerCuts = 1 }},
		{"output folder", func(c *Config) { c.PowerCuts, c.Cut = 1, func(context.Context) error { return nil } }},
	} {
		drive := newFakeDrive(t, model.Config{Capacity: capacity})
		config := drive.config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, oneWrite)})
		c.change(&config)
		report, err := Run(t.Context(), config)
		if c.why == "" {
			require.NoError(t, err)
			require.NotEmpty(t, drive.changed)
			continue
		}
		require.ErrorContains(t, err, c.why)
		require.NotContains(t, err.Error(), "MODEL-0001")
		require.Nil(t, report)
		require.Empty(t, drive.changed, c.why)
	}
}

func TestAVolumeNeedsOverwrite(t *testing.T) {
	const capacity = 1 << 14
	for _, blockBytes := range []int{512, 4096} {
		for _, c := range []struct {
			name, magic string
			offsetBytes int
		}{{"MBR", "\x55\xaa", 510}, {"GPT", "EFI PART", blockBytes}, {"GPT backup", "EFI PART", (capacity - 1) * blockBytes}, {"ext2", "\x53\xef", 1080}} {
			drive, block := newFakeDrive(t, model.Config{BlockBytes: blockBytes, Capacity: capacity}), make([]byte, blockBytes)
			copy(block[c.offsetBytes%blockBytes:], c.magic)
			drive.store(t, nvme.LBA(c.offsetBytes/blockBytes), block)
			config := drive.config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, oneWrite)})
			config.First, config.Blocks = 5000, 5000

			_, err := Run(t.Context(), config)
			require.ErrorContains(t, err, "holds "+c.name)
			require.NotErrorAs(t, err, new(*UnavailableError))
			require.Empty(t, drive.changed)

			config.Overwrite = true
			report, _ := mustRun(t, config)
			require.Equal(t, sim.Pass, report.Verdict)
		}
	}
}

func TestADriveThatCannotBeLookedAtIsNotWrittenTo(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	drive.onCommand = func(c *nvme.Command) { c.SetNamespace(2) }
	_, err := Run(t.Context(), drive.config(Suites{Seeds: 1}))
	require.ErrorContains(t, err, "looking for a partition table")
	require.Empty(t, drive.changed)
}

func TestTheCapHoldsAndIsNoPass(t *testing.T) {
	const guardBytes = 2 * guardBlocks * 512
	three := parseScenarios(t, oneWrite, oneWrite, oneWrite)
	for name, c := range map[string]struct {
		capBytes uint64
		suites   Suites
		statuses []Status
	}{
		"guards":     {1, Suites{Scenarios: three}, []Status{Skipped, Skipped, Skipped}},
		"devicetest": {guardBytes + 4096, Suites{Scenarios: three}, []Status{Skipped, Skipped, Skipped}},
		"scenarios":  {guardBytes + 2*4096 - 1, Suites{SkipConformance: true, Scenarios: three}, []Status{Passed, Inconclusive, Skipped}},
		"seeds":      {guardBytes + 4096, Suites{SkipConformance: true, Duration: time.Hour}, nil},
	} {
		drive := newFakeDrive(t, model.Config{})
		config := drive.config(c.suites)
		config.CapBytes = c.capBytes
		report, d := mustRun(t, config)
		require.Equal(t, sim.Inconclusive, report.Verdict, name)
		require.Contains(t, report.Inconclusive[0], "the cap", name)
		require.LessOrEqual(t, drive.writtenBytes, c.capBytes, name)
		require.Equal(t, drive.writtenBytes, d.BytesWritten, name)
		require.Equal(t, c.statuses, statusesOf(d.Scenarios), name)
		require.Less(t, report.Elapsed, suite.CommandTimeout, "%s: no timeout is waited out", name)
	}

	config := newFakeDrive(t, model.Config{}).config(Suites{SkipConformance: true, Scenarios: three})
	config.CapBytes = guardBytes + 3*4096
	report, _ := mustRun(t, config)
	require.Equal(t, sim.Pass, report.Verdict)
}

func TestAnInterruptIsNoPass(t *testing.T) {
	const guardWrites = 2 * guardBlocks * 512 / 8192
	for _, c := range []struct {
		afterChanges int
		conformance  bool
		statuses     []Status
	}{{0, true, []Status{Skipped, Skipped}}, {guardWrites + 1, true, []Status{Skipped, Skipped}}, {guardWrites + 1, false, []Status{Passed, Skipped}}} {
		drive := newFakeDrive(t, model.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		drive.onCommand = func(*nvme.Command) {
			if len(drive.changed) >= c.afterChanges {
				cancel()
			}
		}
		report, err := Run(ctx, drive.config(Suites{SkipConformance: !c.conformance, Scenarios: parseScenarios(t, oneWrite, oneWrite), Seeds: 5}))
		cancel()
		require.NoError(t, err)
		require.Equal(t, sim.Inconclusive, report.Verdict)
		require.Equal(t, []string{"it was interrupted"}, report.Inconclusive)
		require.Equal(t, c.statuses, statusesOf(report.Drives[0].Scenarios))
		require.Zero(t, report.Drives[0].Seeds.Run)
		require.Equal(t, c.afterChanges == 0, len(drive.changed) == 0)
		require.Equal(t, c.afterChanges > 0, report.Drives[0].Guards == GuardsWhole)
	}
}

func TestRunningNothingIsNoPass(t *testing.T) {
	for _, suites := range []Suites{{SkipConformance: true}, {SkipConformance: true, Scenarios: parseScenarios(t, oneWrite+"power-cut\n")}} {
		report, d := mustRun(t, newFakeDrive(t, model.Config{}).config(suites))
		require.Equal(t, []string{"nothing was run"}, report.Inconclusive)
		require.Equal(t, sim.Inconclusive, report.Verdict)
		require.NotContains(t, statusesOf(d.Scenarios), Passed)
	}
}

func TestDamagedGuardsAreReported(t *testing.T) {
	const first, end = 1000, 1000 + MinWindowBlocks
	for _, stray := range []nvme.LBA{first, first + guardBlocks - 1, end - guardBlocks, end - 1} {
		drive := newFakeDrive(t, model.Config{})
		drive.onOpcode(nvme.OpWriteZeroes, func(c *nvme.Command) { c.SetLBA(stray) })
		config := drive.config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, "write-zeroes r1 9 1\nfinish r1\n")})
		config.First, config.Blocks = first, MinWindowBlocks
		report, d := mustRun(t, config)
		require.Equal(t, GuardsDamaged, d.Guards)
		require.Equal(t, sim.Violation, report.Verdict)
		require.NotNil(t, report.findViolation(CheckGuards, check.BlameDevice))
	}
}
