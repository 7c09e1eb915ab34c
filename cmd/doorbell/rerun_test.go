//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/vm"
)

// withCommandLines gives a report what the command line would, and runs nothing.
func withCommandLines(t *testing.T, report *realhw.Report, args ...string) {
	root := newRootCommand()
	cmd, _, err := root.Find(args)
	require.NoError(t, err)
	cmd.Flags().StringToString("added-later", nil, "")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { addCommandLines(cmd, report); return nil }
	root.SetArgs(args)
	require.NoError(t, root.ExecuteContext(withArguments(args)))
}

// argumentsOf has a shell take a doorbell command apart.
func argumentsOf(t *testing.T, line string) []string {
	printed, err := exec.Command("bash", "-c", `doorbell() { printf '%s\0' "$@"; }; `+line).Output()
	require.NoError(t, err, line)
	return strings.Split(strings.TrimSuffix(string(printed), "\x00"), "\x00")
}

func TestARerunCarriesWhatDescribesTheDriveAndNothingElse(t *testing.T) {
	const odd = "-it's $(odd) \"\n*"
	drive := []string{"hw", "run", "--device", "0000:01:00.0", "--serial", odd, "--bind", "--overwrite=false", "--blocks", "0x10000", "--added-later", "a=b c", "--added-later", "d=e"}
	typed := append(drive[:len(drive):len(drive)], "--seeds=9", "--seed", "3", "--driver", "elevator", "--status-cases", "--power-cuts", "1", "--cut", "off; on",
		"--json", "--junit", "j.xml", "--html", "h.html", "--out", "first", "--", "-a b")
	for stage, want := range map[realhw.Stage][]string{
		{Suite: realhw.InDevicetest, Name: "flush"}:         {"--case", "flush", "--out", rerunFolder},
		{Suite: realhw.InDevicetest}:                        {"--status-cases", "--no-scenarios", "--seeds", "0", "--out", rerunFolder},
		{Suite: realhw.InScenario, Name: "-a b/c.scenario"}: {"--case", "-a b/c.scenario", "--out", rerunFolder, "--", "-a b"},
		{Suite: realhw.InSeed, Seed: 7}:                     {"--driver", "elevator", "--no-devicetest", "--no-scenarios", "--seed", "7", "--seeds", "1", "--out", rerunFolder},
	} {
		d := &realhw.DriveReport{Serial: "S", FailedCommands: []realhw.FailedCommand{{During: stage}, {}}}
		report := &realhw.Report{Drives: []*realhw.DriveReport{d}, Violations: []realhw.Violation{{Drive: "S", During: stage}}}
		withCommandLines(t, report, typed...)
		assert.Equal(t, typed, argumentsOf(t, report.CommandLine))
		assert.Equal(t, append(drive[:len(drive):len(drive)], want...), argumentsOf(t, d.FailedCommands[0].Rerun))
		assert.Equal(t, d.FailedCommands[0].Rerun, report.Violations[0].Rerun)
		assert.Empty(t, d.FailedCommands[1].Rerun)
	}
}

// reportOf runs a command line through a shell.
func reportOf(t *testing.T, line string, want exitStatus) (report realhw.Report) {
	t.Helper()
	shell := exec.Command("sh", "-c", strings.Replace(line, "doorbell hw vm", "doorbell hw vm --json", 1))
	printed, _ := shell.Output() // the status says it all
	require.EqualValues(t, want, shell.ProcessState.ExitCode(), "%s\n%s", line, printed)
	require.NoError(t, json.Unmarshal(printed, &report))
	return report
}

func TestARerunOfTheRigRunsOneCaseOnOneDrive(t *testing.T) {
	rigtest.NeedLong(t)
	t.Chdir(t.TempDir())
	for from, to := range map[string]string{"specs/iommu-only.spec": "weak $pec", "scenarios/wrong-lba.scenario": "it's.scenario"} {
		data, err := fs.ReadFile(corpus.FS(), from)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(to, data, 0o600))
	}
	first := reportOf(t, `doorbell hw vm --spec 'weak $pec' --seeds 0 --status-cases --html page.html "it's.scenario"`, exitViolation)
	require.Len(t, first.Drives, 2)
	assert.Contains(t, first.GuestKernel, "Linux")
	for _, d := range first.Drives {
		assert.Regexp(t, `^1b36:0010, subsystem \w{4}:\w{4}, revision \w\w$`, d.PCI.String())
		assert.Zero(t, d.CommandErrors)
		for _, c := range d.Conformance {
			if strings.HasPrefix(c.Name, "status-") {
				assert.Equal(t, realhw.Passed, c.Status, c.Name)
			}
		}
	}
	assert.Contains(t, texttest.ReadFile(t, "page.html"), html.EscapeString(first.Violations[0].Rerun))
	again := reportOf(t, first.Violations[0].Rerun+" --junit added.xml", exitViolation)
	require.Len(t, again.Drives, 1)
	assert.Equal(t, first.Violations[0].Message, again.Violations[0].Message)
	assert.Empty(t, again.Drives[0].Conformance)
	status, stdout, _ := executed("check", "doorbell-out")
	assert.Equal(t, exitViolation, status, stdout)

	// QEMU has no breach to offer.
	first.Drives[1].Breaches = []realhw.Case{{Name: "status-past-the-end"}}
	withCommandLines(t, &first, argumentsOf(t, first.CommandLine)...)
	alone := reportOf(t, first.Drives[1].Breaches[0].Rerun, exitPass)
	require.Len(t, alone.Drives, 1)
	assert.Equal(t, 4096, alone.Drives[0].BlockBytes)
	assert.Equal(t, []realhw.Case{{Name: "status-past-the-end", Status: realhw.Passed}}, alone.Drives[0].Conformance)
	assert.Zero(t, alone.Runs)
	status, stdout, _ = executed("check", rerunFolder)
	assert.Equal(t, exitInconclusive, status)
	assert.Contains(t, stdout, "1 trace of an earlier run")
}

// rerunFirstFinding is a chore of the guest, which has no shell. It runs doorbell, and then the rerun of its first breach.
func rerunFirstFinding(args []string) error {
	printed, _ := exec.Command("/init", append(args, "--json")...).Output() // a breach is no error here
	var report realhw.Report
	if err := json.Unmarshal(printed, &report); err != nil || len(report.Drives[0].Breaches) == 0 {
		return errors.Join(err, fmt.Errorf("there is no breach in %s", printed))
	}
	fmt.Println("first:", report.Drives[0].Breaches[0].Name)
	return runAsJob(strings.Fields(report.Drives[0].Breaches[0].Rerun)[1:])
}

func TestARerunOnADriveShowsTheSameBreach(t *testing.T) {
	rigtest.NeedLong(t)
	// Of all the cases, only end-of-window writes the last block before the upper guard.
	const first, blocks, guardBlocks = 5000, 8192, 64
	bad := vm.InjectedError{Opcode: nvme.OpWrite, LBA: new(nvme.LBA(first + blocks - guardBlocks - 1))}
	runInGuest(t, vm.Config{Drives: []vm.Drive{{Image: blankImage(t, 16<<20), Errors: []vm.InjectedError{bad}}}}, []guestStep{
		{"a breach is run again", "rerun " + insisting(0, fmt.Sprintf("--first-lba %d --blocks %d --no-scenarios --seeds 1", first, blocks)), exitViolation, []string{
			"first: end-of-window", `devicetest +1 failed\n`, `clause +NVM Express .*"Write command"`,
			`exchange +write \(opcode 0x01\) of 3 blocks at LBA 13125, with status write-fault`, `command +0  01 00`, `completion +0  `, "VIOLATION: 0 runs",
		}},
	})
}
