package realhw

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// requirePasses runs devicetest, the corpus and a few seeds.
func requirePasses(t *testing.T, config Config) *DriveReport {
	t.Helper()
	config.Scenarios, config.FirstSeed, config.Seeds = corpusScenarios(t), 1, 8
	report, d := mustRun(t, config)
	require.Empty(t, report.Violations)
	require.Empty(t, report.Inconclusive)
	require.Equal(t, sim.Pass, report.Verdict)
	return d
}

func TestAHealthyDriveWithSmallLimitsPasses(t *testing.T) {
	geometries := []model.Config{{BlockBytes: 4096, MaxTransferPages: 16}, {QueueEntries: 2}, {BlockBytes: 4096, MaxTransferPages: 2, QueueEntries: 2}}
	for _, blockBytes := range testenv.Scale(nil, []int{512, 1024, 2048, 4096}) {
		for i, pages := range []int{2, 4, 8, 64} {
			for j, entries := range []int{2, 3, 5} {
				geometries = append(geometries, model.Config{
					BlockBytes: blockBytes, MaxTransferPages: pages, QueueEntries: entries,
					NoCache: i == j, MaxDiscard: nvme.Blocks(j), MaxZeroesPages: 2 * (i % 2), Deallocated: nvme.DeallocatedRead(j),
				})
			}
		}
	}
	for _, geometry := range geometries {
		t.Run(fmt.Sprintf("%d bytes, %d pages, %d entries", geometry.BlockBytes, geometry.MaxTransferPages, geometry.QueueEntries), func(t *testing.T) {
			d, passed := requirePasses(t, newFakeDrive(t, geometry).config(Suites{})), 0
			for _, status := range statusesOf(d.Scenarios) {
				if status == Passed {
					passed++
				}
			}
			assert.Greater(t, passed, len(d.Scenarios)*3/5)
		})
	}
}

func TestADriveThatTakesFewCommandsAtOncePasses(t *testing.T) {
	const maxcmd = 514
	drive := newFakeDrive(t, model.Config{})
	drive.onAdmin = onIdentify(nvme.CNSController, func(reply []byte) { reply[maxcmd] = 1 })
	requirePasses(t, drive.config(Suites{}))
}

func TestResetsMayTakeAsLongAsTheDriveStates(t *testing.T) {
	for _, c := range []struct{ takes, capTimeout, crtoTimeout time.Duration }{
		{35 * time.Second, 2 * time.Minute, 0},
		{200 * time.Second, 127500 * time.Millisecond, 4 * time.Minute},
		{35 * time.Second, 40 * time.Second, time.Second}, // some drives state less in CRTO, against NVMe
	} {
		drive := newFakeDrive(t, model.Config{})
		drive.readyTime, drive.capTimeout, drive.crtoTimeout = c.takes, c.capTimeout, c.crtoTimeout
		// The second request waits through a reset that is longer than its deadline.
		const timesOut = "mediator depth=1\nwrite r1 0 8\nfault r1 hang\npropose r1\nwrite r2 8 8\nfinish r1\nfinish r2\nexpect r2 ok\n"
		report, d := mustRun(t, drive.config(Suites{FirstSeed: 1, Seeds: 1, Scenarios: parseScenarios(t, timesOut)}))
		assert.Equal(t, sim.Pass, report.Verdict, "%+v: %v %v", c, report.Violations, report.Inconclusive)
		assert.Equal(t, Passed, d.Scenarios[0].Status)
	}
}

func TestAResetThatTakesLongerIsTheDrivesFault(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	drive.capTimeout = 10 * time.Second
	config := drive.config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, oneWrite)})
	config.OnProgress = func(string) { drive.readyTime = 11 * time.Second }
	report, _ := Run(t.Context(), config)
	require.Len(t, report.Violations, 1)
	assert.Contains(t, report.findViolation(check.Progress, check.BlameDevice).Message, "did not start in the 10s that it states")
}

func TestADriveIsAskedForItsLimitsOnce(t *testing.T) {
	isForLimits := func(c *nvme.Command) bool { return c.Opcode() == nvme.AdminIdentify && c.Dword(10) == nvme.CNSLimits }
	for _, c := range []struct {
		version     uint32
		refuses     bool
		asked       int
		zeroesPages int
	}{{0x20000, false, 1, 64}, {0x10400, true, 1, 32}, {0x10100, true, 0, 32}} {
		drive := newFakeDrive(t, model.Config{MaxZeroesPages: 64})
		drive.version = c.version
		drive.onAdmin = func(command *nvme.Command, _ []byte) nvme.Status {
			if c.refuses && isForLimits(command) {
				return nvme.StatusInvalidField
			}
			return nvme.StatusSuccess
		}
		config := drive.config(Suites{FirstSeed: 1, Seeds: 5, PowerCuts: 1})
		config.Cut, config.OutDir = drive.asCut(drive.cut), t.TempDir()
		report, d := mustRun(t, config)
		require.Equal(t, sim.Pass, report.Verdict)
		asked := 0
		for i := range drive.adminCommands {
			if isForLimits(&drive.adminCommands[i]) {
				asked++
			}
		}
		assert.Equal(t, c.asked, asked)
		assert.Equal(t, c.zeroesPages, readProfile(t, d).Device.ZeroesPages)
	}
}

func TestWriteZeroesStaysWithinTheTransferLimitUnlessTheDriveStatesMore(t *testing.T) {
	for statedPages, mostBlocks := range map[int]nvme.Blocks{0: 16, 64: 64} {
		drive := newFakeDrive(t, model.Config{BlockBytes: 4096, MaxTransferPages: 16, MaxZeroesPages: statedPages})
		requirePasses(t, drive.config(Suites{}))
		assert.True(t, drive.got(func(c nvme.Command) bool { return c.Opcode() == nvme.OpWriteZeroes && c.Blocks() == mostBlocks }))
		assert.False(t, drive.got(func(c nvme.Command) bool { return c.Opcode() == nvme.OpWriteZeroes && c.Blocks() > mostBlocks }))
	}
}

func TestAProfilesQuirksKeepCommandsFromTheDrive(t *testing.T) {
	for quirk, opcode := range map[string]nvme.Opcode{"no-write-zeroes": nvme.OpWriteZeroes, "no-discard": nvme.OpDatasetManagement} {
		given, err := scenario.ParseProfile("given", []byte("doorbell-profile 1\nquirks "+quirk))
		require.NoError(t, err)
		drive := newFakeDrive(t, model.Config{})
		config := drive.config(Suites{})
		config.TakeQuirks(given)
		config.OutDir = t.TempDir()
		d := requirePasses(t, config)
		assert.False(t, drive.got(func(c nvme.Command) bool { return c.Opcode() == opcode }), quirk)
		assert.Empty(t, d.Differences)
		assert.Contains(t, readProfile(t, d).String(), "quirks "+quirk+"\n")
	}
}

func TestOnlyTheNamespacesAtomicSizeIsTrusted(t *testing.T) {
	const nsfeat, ownAtomicity, nawupf = 24, 1 << 1, 36
	for stated, want := range map[byte]int{0: 1, 3: 4} {
		drive := newFakeDrive(t, model.Config{AtomicBlocks: 64})
		drive.onAdmin = onIdentify(nvme.CNSNamespace, func(reply []byte) { reply[nsfeat], reply[nawupf] = ownAtomicity, stated })
		config := drive.config(Suites{})
		config.OutDir = t.TempDir()
		profile := readProfile(t, requirePasses(t, config))
		assert.Equal(t, want, profile.Device.Filled().AtomicBlocks)
	}
}

func TestARunLeavesTheProfileThatItWasGiven(t *testing.T) {
	config := newFakeDrive(t, model.Config{}).config(Suites{SkipConformance: true, Seeds: 1})
	config.OutDir = t.TempDir()
	config.ProfilePath = filepath.Join(config.OutDir, profileFile)
	require.NoError(t, os.WriteFile(config.ProfilePath, []byte("mine"), 0o600))
	report, _ := mustRun(t, config)
	assert.Equal(t, "mine", texttest.ReadFile(t, config.ProfilePath))
	assert.Equal(t, "drive.new.profile", filepath.Base(report.Drives[0].Profile))
	assert.FileExists(t, report.Drives[0].Profile)
}
