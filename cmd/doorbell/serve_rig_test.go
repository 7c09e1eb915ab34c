//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/serve"
)

const (
	makeFileSystem  = "/sbin/mke2fs -q -F -t ext4 -b 4096 -E lazy_itable_init=0,nodiscard"
	checkFileSystem = "/sbin/e2fsck -f -n "
	// e2fsck exits with this for errors that it left uncorrected.
	errorsLeft = 4
)

func needGuestWithExt4(t *testing.T, modules ...string) []string {
	testenv.NeedLong(t)
	testenv.NeedProgram(t, "/sbin/e2fsck")
	modules = append(modules, "ext4")
	rigtest.Need(t, modules...)
	return modules
}

// ext4OnExport has a guest use the export as the medium of its NVMe drive, and then has e2fsck look at a copy.
func ext4OnExport(t *testing.T, flags string) (s *server, guest vm.Output, checked string, checkErr error) {
	modules := needGuestWithExt4(t, "nvme")
	testenv.NeedProgram(t, "nbdcopy")
	s = startServer(t, flags+" --size 33MiB")
	s.mustRun(makeFileSystem + " in 32M")
	s.mustRun("nbdcopy --destination-is-zero in URI")
	result, err := vm.Run(t.Context(), vm.Config{
		Modules: modules, Drives: []vm.Drive{{Socket: s.socket()}}, Commands: []vm.Command{{Args: []string{"use-disk"}}},
	})
	require.NoError(t, err)
	require.Contains(t, string(result.Outputs[0].Stderr), "mounted")
	s.mustRun("nbdcopy URI out")
	checked, checkErr = s.run(checkFileSystem + "out")
	return s, result.Outputs[0], checked, checkErr
}

func TestServeKeepsExt4WholeUnderAByzantineDriver(t *testing.T) {
	s, guest, checked, err := ext4OnExport(t, byzantine)
	assert.Zero(t, guest.ExitStatus, "%s", guest.Stderr)
	assert.NoError(t, err, checked)
	assert.Contains(t, checked, " 108/", "90 files and 7 folders, besides the 11 that it began with")
	summary := s.summary(exitPass)
	assert.Zero(t, summary.Failed+summary.Refused)
	assert.Greater(t, len(summary.Strikes), 40)
	assert.Positive(t, summary.Operations["discard"])
}

// The driver behaves until the file system has been made and mounted.
func TestServeLetsExt4BeCorruptedUnderTheIOMMUAlone(t *testing.T) {
	s, guest, checked, err := ext4OnExport(t, "--json --moves rare-trigger=150 --odds 2 --spec iommu-only.spec")
	t.Logf("%s\n%.1000s", guest.Stderr, checked)
	assert.NotZero(t, guest.ExitStatus)
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.NotZero(t, exit.ExitCode()&(errorsLeft|errorsLeft<<1))
	assert.Equal(t, serve.Violated, s.summary(exitViolation).Checks[serve.Contents])
}

func TestServeOnVFIOInTheRig(t *testing.T) {
	modules := needGuestWithExt4(t, "nbd")
	const blockBytes, first, guard, exported = 4096, 256, 64, 8192
	const blocks, offsetBytes = exported + 2*guard, (first + guard) * blockBytes
	image := filepath.Join(t.TempDir(), "image")
	before := bytes.Repeat([]byte{0x5a}, (2*first+blocks)*blockBytes)
	require.NoError(t, os.WriteFile(image, before, 0o600))
	host := &server{T: t, folder: filepath.Dir(image)}
	host.mustRun(fmt.Sprintf("%s,offset=%d image %d", makeFileSystem, offsetBytes, exported))

	line := fmt.Sprintf("serve --device %s --first-lba %d --blocks %d ", vm.BDF(0), first, blocks)
	config := vm.Config{Modules: modules, Drives: []vm.Drive{{Image: image, BlockBytes: blockBytes}}}
	for _, args := range []string{
		line + "--serial rig0",
		line + "--serial other --bind",
		fmt.Sprintf("use-export %d %s --serial rig0 --bind %s", blockBytes, line, byzantine),
	} {
		config.Commands = append(config.Commands, vm.Command{Args: strings.Fields(args)})
	}
	result, err := vm.Run(t.Context(), config)
	require.NoError(t, err)
	unbound, stranger, served := result.Outputs[0], result.Outputs[1], result.Outputs[2]
	assert.EqualValues(t, exitInconclusive, unbound.ExitStatus)
	assert.Contains(t, string(unbound.Stderr), "add --bind")
	assert.EqualValues(t, exitUsage, stranger.ExitStatus)
	assert.Contains(t, string(stranger.Stderr), "does not have the serial number")
	require.Zero(t, served.ExitStatus, "%s%s%s", served.Stderr, served.Stdout, result.Console)

	var summary serve.Summary
	require.NoError(t, json.Unmarshal(served.Stdout, &summary))
	t.Logf("%d requests, %d commands, %d kinds of move, %d handovers", summary.Requests, summary.Commands, len(summary.Strikes), summary.Handovers)
	assert.Equal(t, &serve.Drive{Device: vm.BDF(0), Model: "QEMU NVMe Ctrl", Serial: "rig0", Emulated: true, FirstLBA: first + guard}, summary.Drive)
	assert.Equal(t, serve.Passed, summary.Checks[realhw.CheckGuards])
	assert.Equal(t, serve.Passed, summary.Checks[serve.Contents])
	assert.Zero(t, summary.Failed+summary.Refused)
	assert.Greater(t, len(summary.Strikes), 40)

	// The image is read here with no part of Doorbell in the way.
	assert.Contains(t, host.mustRun(fmt.Sprintf("%simage?offset=%d", checkFileSystem, offsetBytes)), " 108/")
	after, err := os.ReadFile(image)
	require.NoError(t, err)
	copy(after[first*blockBytes:][:blocks*blockBytes], before)
	assert.True(t, bytes.Equal(before, after), "blocks outside the window were changed")
}
