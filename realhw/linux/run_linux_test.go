package linux_test

import (
	"cmp"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

func start(t *testing.T) {
	rigtest.NeedLong(t, "nvme", "ext4")
	for _, program := range []string{"busybox", "nvme", "e2fsck"} {
		testenv.NeedProgram(t, program)
	}
	t.Parallel()
}

func run(t *testing.T, config linux.Config, want sim.Verdict) *linux.Report {
	t.Helper()
	report, err := linux.Run(t.Context(), config)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, linux.WriteText(&text, report))
	require.Equal(t, want, report.Verdict, text.String())
	return report
}

func outputOf(t *testing.T, report *linux.Report, name string) string {
	i := slices.IndexFunc(report.Cases, func(c linux.Case) bool { return c.Name == name && c.Status == realhw.Passed })
	require.GreaterOrEqual(t, i, 0, "%s did not pass", name)
	return report.Cases[i].Output
}

func TestLinuxAndNVMeCLIAcceptTheModel(t *testing.T) {
	start(t)
	report := run(t, linux.Config{MSIOnly: true, Modules: []string{"nvme"}}, sim.Pass)
	assert.Empty(t, report.KernelComplaints)
	assert.Empty(t, report.Statuses, "the model refused something that they asked for")
	assert.Equal(t, "MSI", report.InterruptMode)
	assert.Equal(t, 4<<20, report.LongestBytes)
	for _, name := range []string{"read", "write", "flush", "write-zeroes", "dataset-management", "event-request", "delete-cq"} {
		assert.NotZero(t, report.CommandsByName[name], name)
	}
	for name, want := range map[string]string{
		"id-ctrl": `(?s)mn +: Doorbell model.*cntrltype +: 1.*wctemp +: 343.*subnqn +: nqn`, "id-ns": `nsze +: 0x100000`,
		"smart-log": `(?s)298 K.*available_spare\s+: 100%`, "error-log": `entries:16`, "get-feature": `value:0x00070007`,
	} {
		assert.Regexp(t, want, outputOf(t, report, "nvme "+name))
	}
}

func TestLinuxSurvivesEveryFaultOnTwoProcessors(t *testing.T) {
	start(t)
	report := run(t, linux.Config{Faults: linux.Faults(), Processors: 2, Seed: 1}, sim.Pass)
	assert.Equal(t, []uint16{1, 2}, report.IOQueues)
	assert.Equal(t, "MSI-X", report.InterruptMode)
	assert.GreaterOrEqual(t, report.Resets, uint64(2))
	assert.GreaterOrEqual(t, report.CommandsByName["abort"], uint64(2))
	require.Len(t, report.PowerCuts, 2)
	assert.NotContains(t, report.PowerCuts, linux.Cut{InFlight: 0})
	assert.Contains(t, outputOf(t, report, "e2fsck after cut 1"), "Pass 5")
	assert.Regexp(t, `error_count\s+: [1-9]`, outputOf(t, report, "nvme error-log"))
}

func TestLinuxDrivesAnUnusualProfileInANewerQEMU(t *testing.T) {
	start(t)
	drive := scenario.Device{BlockBytes: 4096, Blocks: 1 << 40, TransferPages: 2, QueueEntries: 2, DoorbellStride: 4, NoCache: true}
	report := run(t, linux.Config{Profile: &scenario.Profile{Device: drive, NoWriteZeroes: true, NoDiscard: true}, QEMU: rigtest.NewerQEMU(t)}, sim.Pass)
	assert.Empty(t, report.Statuses)
	assert.Zero(t, report.CommandsByName["flush"]+report.CommandsByName["write-zeroes"]+report.CommandsByName["dataset-management"])
}

func TestEachLieIsCaught(t *testing.T) {
	for _, lie := range model.Lies() {
		t.Run(lie.String(), func(t *testing.T) {
			start(t)
			first := run(t, linux.Config{Lie: lie, Seed: 1}, sim.Violation).Violations[0]
			assert.Equal(t, check.BlameDevice, first.Blame)
			assert.Equal(t, lie == model.IgnoreFlush || lie == model.IgnoreFUA, first.Check == check.Durability, first.Message)
		})
	}
}

func TestADriversBreachesAreReported(t *testing.T) {
	start(t)
	report := run(t, linux.Config{Script: "/init drive-badly"}, sim.Violation)
	outputOf(t, report, "script")
	var kinds []model.BreachKind
	for _, b := range report.Breaches {
		kinds = append(kinds, b.Kind)
		assert.Equal(t, b.Kind != model.BadDoorbell, len(b.Command) == 128, b.Detail)
	}
	assert.ElementsMatch(t, []model.BreachKind{model.IDInUse, model.BadPRP, model.NoMemory, model.BadDoorbell}, kinds)
	assert.Equal(t, []linux.Violation{{Check: realhw.CheckConformance, Blame: check.BlameDriver, Message: report.Violations[0].Message}}, report.Violations)
}

func TestAScriptHasItsProgramsAndCutsThePower(t *testing.T) {
	start(t)
	const script = `set -e
if [ "$DOORBELL_BOOT" = 1 ]; then
	fio --name=load --filename="$DOORBELL_DISK" --offset=1M --size=4M --rw=randwrite --direct=1 --ioengine=libaio --iodepth=32 --verify=crc32c --output=/out/fio
	dd if=note of="$DOORBELL_DISK" conv=fsync
	cut-power
fi
head -n 1 "$DOORBELL_DISK"
exit 7`
	config := linux.Config{
		Script: script, Programs: []string{testenv.NeedProgram(t, "fio")}, Files: []vm.File{{Name: "note", Data: []byte("it was synced\n")}},
		Faults: []linux.Fault{linux.Error}, OutDir: t.TempDir(),
	}
	report := run(t, config, sim.Violation)
	assert.Equal(t, []linux.Violation{{Check: linux.CheckScript, Blame: check.BlameDriver, Message: "script: the script ended with exit status 7"}}, report.Violations)
	assert.Equal(t, 2, report.Boots)
	for name, want := range map[string]string{"guest/fio": "err= 0", "script.log": "it was synced", "kernel.log": "nvme0: pci function", "commands.log": ": write-fault"} {
		assert.Contains(t, string(must(os.ReadFile(filepath.Join(config.OutDir, name)))), want)
	}
}

func TestAGuestThatPanicsOrHangsDoesNotPass(t *testing.T) {
	start(t)
	assert.Equal(t, check.Panic, run(t, linux.Config{Script: "echo c > /proc/sysrq-trigger"}, sim.Violation).Violations[0].Check)
	report := run(t, linux.Config{Script: "while sleep 1; do echo nvme0: stuck > /dev/kmsg; done", ProgressTimeout: 3 * time.Second}, sim.Inconclusive)
	assert.Contains(t, report.Inconclusive[0], "no progress for 3s")
}

func TestAScriptThatDoesNothingDoesNotPass(t *testing.T) {
	start(t)
	assert.Equal(t, []string{"the script sent the controller no command"}, run(t, linux.Config{Script: "sleep 0"}, sim.Inconclusive).Inconclusive)
}

func TestABadModuleOrOutputFolderIsRefusedBeforeABoot(t *testing.T) {
	start(t)
	file := filepath.Join(t.TempDir(), "mine.ko")
	require.NoError(t, os.WriteFile(file, []byte("text"), 0o600))
	for reason, config := range map[string]linux.Config{
		"no module nosuch": {Modules: []string{"nosuch"}}, "not an ELF file": {Modules: []string{file}},
		"unix is built in": {Modules: []string{"nvme", "./unix.ko"}}, "output folder": {OutDir: file},
	} {
		report, err := linux.Run(t.Context(), config)
		assert.Nil(t, report)
		assert.ErrorContains(t, err, reason)
		assert.NotErrorAs(t, err, new(*realhw.UnavailableError))
	}
}

func survey(t *testing.T, ofQEMU bool) map[string]string {
	config := linux.Config{Script: string(must(os.ReadFile("testdata/survey.sh"))), QEMUController: ofQEMU, OutDir: t.TempDir()}
	run(t, config, sim.Pass)
	facts := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(config.OutDir, "script.log"))))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		require.NotEmpty(t, value, line)
		facts[strings.Join(strings.Fields(name), " ")] = value
	}
	require.Greater(t, len(facts), 200)
	return facts
}

// TestTheManualListsEachDifferenceFromQEMU also fails if the manual lists one that is gone.
func TestTheManualListsEachDifferenceFromQEMU(t *testing.T) {
	start(t)
	if version := string(must(exec.Command("qemu-system-x86_64", "--version").Output())); !strings.Contains(version, "version 7.2.") {
		t.Skip("the manual's list is of QEMU 7.2")
	}
	run(t, linux.Config{QEMUController: true}, sim.Pass)
	ours, theirs := survey(t, false), survey(t, true)
	differences := map[string]bool{}
	for _, facts := range []map[string]string{ours, theirs} {
		for name := range facts {
			differences[name] = ours[name] != theirs[name]
		}
	}
	_, table, _ := strings.Cut(string(must(os.ReadFile("../../docs/linux.md"))), "| Line of the survey |")
	for _, cell := range regexp.MustCompile(`(?m)^\| ([^|]*) \|`).FindAllStringSubmatch(table, -1) {
		for _, quoted := range regexp.MustCompile("`([^`]*)`").FindAllStringSubmatch(cell[1], -1) {
			isUsed := false
			for name, differs := range differences {
				if differs && must(path.Match(quoted[1], name)) {
					differences[name], isUsed = false, true
				}
			}
			assert.True(t, isUsed, "%s is listed, and does not differ", quoted[0])
		}
	}
	for name, differs := range differences {
		assert.False(t, differs, "%s is %s on the model, and %s on QEMU's controller", name, cmp.Or(ours[name], "absent"), cmp.Or(theirs[name], "absent"))
	}
}
