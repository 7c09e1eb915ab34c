//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/realhw/vm"
)

// guestStep is a command line in the guest, and the patterns that its output must match.
type guestStep struct {
	name, line string
	status     exitStatus
	says       []string
}

// The window on the scratch drive, in blocks of 512 bytes.
const scratchFirst, scratchBlocks = 4096, 1 << 17

func runLine(drive int, flags string) string {
	return fmt.Sprintf("hw run --device %s %s", vm.BDF(drive), flags)
}

// listing matches what hw list says of a drive.
func listing(drive int, driver, obstacle string) string {
	return fmt.Sprintf(`(?m)^%s  QEMU NVMe Ctrl, serial rig%d; driver %s, IOMMU group \d+\n    %s`, vm.BDF(drive), drive, driver, obstacle)
}

func refusalSteps() []guestStep {
	insist := func(drive int) string { return runLine(drive, fmt.Sprintf("--serial rig%d --bind --overwrite", drive)) }
	return []guestStep{
		{"the drives are put to use", "occupy", exitPass, nil},
		{"there is a shell", "have-sh", exitPass, nil},
		{"no serial", runLine(formattedDrive, "--bind --overwrite"), exitUsage, []string{"confirm by giving the drive's serial number"}},
		{"a wrong serial", runLine(formattedDrive, "--serial rig0 --bind --overwrite"), exitUsage, []string{`not have the serial number "rig0"`}},
		{"a wrong serial with no driver", runLine(driverlessDrive, "--serial rig0 --bind --overwrite"), exitUsage, []string{`not have the serial number "rig0"`}},
		{"mounted", insist(mountedDrive), exitUsage, []string{"is mounted on /tmp"}},
		{"swap", insist(swapDrive), exitUsage, []string{"in use as swap"}},
		{"held", insist(heldDrive), exitUsage, []string{"is held by md0"}},
		{"not bound", runLine(formattedDrive, "--serial rig4 --overwrite"), exitInconclusive, []string{"add --bind"}},
		{"a file system", runLine(formattedDrive, "--serial rig4 --bind"), exitUsage, []string{"holds ext2/3/4 .*--overwrite"}},
		{"metadata", insist(metadataDrive), exitInconclusive, []string{"8 bytes of metadata"}},
		{"protection", insist(protectedDrive), exitInconclusive, []string{"protection"}},
	}
}

// noEvidence is for a drive that stopped answering, and kept its power.
const noEvidence = "nothing shows that the drive lost power"

func runSteps() []guestStep {
	scratch := runLine(scratchDrive, fmt.Sprintf("--serial rig0 --bind --overwrite --first-lba %d --blocks %d --out /run ", scratchFirst, scratchBlocks))
	seedsOnly := scratch + "--no-devicetest --no-scenarios "
	givenBack := guestStep{"the nvme driver has it again", "settle", exitPass, nil}
	return []guestStep{
		{"a run", scratch + "--seeds 1 wrong-lba.scenario", exitPass, []string{`scenarios +1 passed`, `guard blocks +whole`, `PASS: 2 runs`}},
		givenBack,
		{"Ctrl-C", "interrupt " + seedsOnly + "--duration 1h", exitInconclusive, []string{
			"interrupting under vfio-pci", `guard blocks +whole`, "it was interrupted", "INCONCLUSIVE: ",
		}},
		givenBack,
		{"the fence holds under the IOMMU alone", seedsOnly + "--spec iommu-only.spec --seeds 200", exitViolation, []string{
			`fence +refused [1-9]`, `guard blocks +whole`,
		}},
		givenBack,
		{"the drive is found again after each cut", seedsOnly + "--seeds 0 --power-cuts 2 --cut drop-off", exitInconclusive, []string{
			`power cut 2 +lost 0 of [1-9]`, noEvidence,
		}},
		givenBack,
		{"a write phase alone", scratch + "--write-until-cut /cut.log --cut drop-off", exitInconclusive, []string{"the drive stopped answering"}},
		givenBack,
		{"a verify phase alone", scratch + "--verify-after-cut /cut.log", exitInconclusive, []string{`power cut 1 +lost 0 of [1-9]`, noEvidence}},
		givenBack,
		{"Ctrl-C does not end the cut command", "job " + seedsOnly + "--seeds 0 --power-cuts 1 --cut ctrl-c", exitInconclusive, []string{"the power is back", "interrupted"}},
		givenBack,
		{"a cut that does nothing", seedsOnly + "--seeds 0 --power-cuts 1 --cut nothing", exitInconclusive, []string{"did not strike"}},
		givenBack,
		{"a cut that waits for the device to be closed", seedsOnly + "--seeds 0 --power-cuts 1 --cut remove", exitInconclusive, []string{
			"did not strike during writes: the cut command has the kernel remove the device first",
		}},
		givenBack,
	}
}

// listStep comes last, so it also shows that every refusal left the driver as it was.
var listStep = guestStep{"list", "hw list", exitPass, []string{
	listing(scratchDrive, "nvme", `not-bound: .*\n +mend: .*--bind`),
	listing(mountedDrive, "nvme", `mounted: .* on /tmp\n +mend: .*umount /dev/nvme`),
	listing(swapDrive, "nvme", `swap: .*\n +mend: .*swapoff /dev/nvme`),
	listing(heldDrive, "nvme", `held: .* md0\n +mend: .*mdadm --stop`),
	listing(formattedDrive, "nvme", "not-bound"),
	listing(metadataDrive, "nvme", "not-bound"),
	listing(protectedDrive, "nvme", "not-bound"),
	vm.BDF(driverlessDrive) + "  model and serial show only .*; driver none",
}}

// makeDrives returns the guest's drives, and what each image holds.
func makeDrives(t *testing.T) (drives []vm.Drive, contents [][]byte) {
	tools := map[int]string{scratchDrive: "mkfs.ext4", mountedDrive: "mkfs.ext4", formattedDrive: "mkfs.ext4", swapDrive: "mkswap"}
	for i := range driverlessDrive + 1 {
		drive, blocks := vm.Drive{Image: filepath.Join(t.TempDir(), "image")}, 8192
		switch i {
		case scratchDrive:
			blocks = 2*scratchFirst + scratchBlocks
		case metadataDrive:
			drive.MetadataBytes = 8
		case protectedDrive:
			drive.MetadataBytes, drive.Protection = 8, 1
		}
		// Protection information of all ones is never checked.
		require.NoError(t, os.WriteFile(drive.Image, bytes.Repeat([]byte{0xff}, blocks*(512+drive.MetadataBytes)), 0o600))
		if tools[i] != "" {
			output, err := exec.Command("/sbin/"+tools[i], drive.Image).CombinedOutput()
			require.NoError(t, err, "%s", output)
		}
		content, err := os.ReadFile(drive.Image)
		require.NoError(t, err)
		drives, contents = append(drives, drive), append(contents, content)
	}
	return drives, contents
}

func TestHardwareCommandsInTheRig(t *testing.T) {
	config := vm.Config{Modules: []string{"nvme", "ext4", "md_mod"}}
	rigtest.NeedLong(t, config.Modules...)
	t.Parallel()
	var before [][]byte
	config.Drives, before = makeDrives(t)
	for _, path := range []string{"specs/iommu-only.spec", "scenarios/wrong-lba.scenario"} {
		data, err := fs.ReadFile(corpus.FS(), path)
		require.NoError(t, err)
		config.Files = append(config.Files, vm.File{Name: filepath.Base(path), Data: data})
	}
	runInGuest(t, config, append(append(refusalSteps(), runSteps()...), listStep))
	for i, drive := range config.Drives {
		after, err := os.ReadFile(drive.Image)
		require.NoError(t, err)
		if i == scratchDrive {
			assert.False(t, bytes.Equal(before[i], after), "the runs wrote nothing")
			copy(after[scratchFirst*512:][:scratchBlocks*512], before[i][scratchFirst*512:])
		}
		assert.True(t, bytes.Equal(before[i], after), "drive %d was changed", i)
	}
}

func runInGuest(t *testing.T, config vm.Config, steps []guestStep) {
	for _, step := range steps {
		config.Commands = append(config.Commands, vm.Command{Args: strings.Fields(step.line), Env: []string{"PATH=/"}})
	}
	result, err := vm.Run(t.Context(), config)
	if last := len(result.Outputs) - 1; err != nil && last >= 0 {
		t.Logf("the guest was at %q, and had said:\n%s%s", steps[last].name, result.Outputs[last].Stderr, result.Outputs[last].Stdout)
	}
	require.NoError(t, err)

	for i, step := range steps {
		t.Run(step.name, func(t *testing.T) {
			said := string(result.Outputs[i].Stderr) + string(result.Outputs[i].Stdout)
			t.Logf("%s\n%s", step.line, said)
			assert.EqualValues(t, step.status, result.Outputs[i].ExitStatus)
			for _, pattern := range step.says {
				assert.Regexp(t, pattern, said)
			}
		})
	}
}

// QEMU exits with 0 when its guest panics.
func TestAGuestThatDiesIsNoPass(t *testing.T) {
	rigtest.Need(t)
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "qemu-system-x86_64"), []byte("#!/bin/sh\necho Kernel panic\n"), 0o700))
	t.Setenv("PATH", folder)
	var stdout, stderr strings.Builder
	status := execute([]string{"hw", "vm", "--no-scenarios", "--block-bytes", "512", "--out", folder}, &stdout, &stderr)
	assert.Equal(t, exitInconclusive, status)
	assert.Contains(t, stdout.String(), "rig-512 did not finish")
	assert.Contains(t, stdout.String(), "INCONCLUSIVE: 0 runs")
	assert.Contains(t, stderr.String(), "Kernel panic")
}
