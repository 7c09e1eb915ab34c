//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/realhw/vm"
)

func blankImage(t *testing.T, bytes int64) string {
	path := filepath.Join(t.TempDir(), "image")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, bytes))
	return path
}

// insisting is a line that leaves nothing to protect a drive but the refusals.
func insisting(drive int, flags string) string {
	return runLine(drive, fmt.Sprintf("--serial rig%d --bind --overwrite --out /run %s", drive, flags))
}

const oneSeed = "--no-devicetest --no-scenarios --seeds 1"

func TestPortsAndNamespacesInTheRig(t *testing.T) {
	config := vm.Config{Modules: []string{"nvme", "ext4", "loop"}}
	rigtest.NeedLong(t, config.Modules...)
	t.Parallel()
	const twoPorts, zoned, renumbered, looped = 0, 1, 2, 3
	shared, zones, spared := blankImage(t, 8<<20), blankImage(t, 8<<20), blankImage(t, 4<<20)
	output, err := exec.Command("/sbin/mkfs.ext4", shared).CombinedOutput()
	require.NoError(t, err, "%s", output)
	config.Drives = []vm.Drive{
		twoPorts:   {Image: shared, SecondPort: true},
		zoned:      {Image: zones, Zoned: true, MoreNamespaces: []vm.Drive{{Namespace: 2, Image: blankImage(t, 8<<20)}}},
		renumbered: {Image: spared, Namespace: 3, MoreNamespaces: []vm.Drive{{Namespace: 10, Image: blankImage(t, 16<<20)}}},
		looped:     {Image: blankImage(t, 4<<20)},
	}
	before := map[string][]byte{}
	for _, image := range []string{shared, zones, spared} {
		before[image], err = os.ReadFile(image)
		require.NoError(t, err)
	}

	otherPort := vm.SecondPortBDF(twoPorts)
	runInGuest(t, config, []guestStep{
		{"a mount through the second port", "mount " + otherPort, exitPass, nil},
		{"both ports with the nvme driver", insisting(twoPorts, oneSeed), exitUsage, []string{"is mounted on /tmp"}},
		{"the first is bound by hand", "bind " + vm.BDF(twoPorts), exitPass, nil},
		{"the mount still counts", insisting(twoPorts, oneSeed), exitUsage, []string{"is mounted on /tmp, through the controller " + otherPort}},
		{"for serve too", fmt.Sprintf("serve --device %s --serial rig0 --overwrite --socket /socket", vm.BDF(twoPorts)), exitUsage, []string{"is mounted on /tmp"}},
		{"list", "hw list", exitPass, []string{
			vm.BDF(twoPorts) + `.*driver vfio-pci.*\n +possible-port: .*` + otherPort + ".* mounted on /tmp",
			`namespace 1 \(8 MiB, /dev/nvme\dn\d, zoned\)`,
			`namespace 3 \(4 MiB, /dev/nvme\dn[12]\)\n +namespace 10 \(16 MiB, /dev/nvme\dn[12]\)`,
		}},
		{"as JSON", "hw list --json", exitPass, []string{
			`^{"version":1,"controllers":\[{"device":`, `"id":10,"size_bytes":16777216,"node":"/dev/nvme\dn\d"`,
		}},
		{"it is unmounted", "unmount", exitPass, nil},
		{"an idle port is no obstacle", runLine(twoPorts, "--serial rig0 "+oneSeed), exitUsage, []string{"holds ext2/3/4"}},

		{"a loop device", fmt.Sprint("loop ", looped), exitPass, nil},
		{"it counts as a use", insisting(looped, oneSeed), exitUsage, []string{"is held by loop0"}},

		{"a zoned namespace", insisting(zoned, oneSeed), exitInconclusive, []string{`namespace 1 .* is a zoned namespace`}},
		{"the plain one beside it", insisting(zoned, oneSeed+" --namespace 2"), exitPass, nil},

		{"an inactive namespace", insisting(renumbered, oneSeed), exitInconclusive, []string{
			`namespace 1 is not active; .*: namespace 3 \(4 MiB, /dev/nvme\dn\d\), namespace 10 \(16 MiB`,
		}},
		{"one past the last", insisting(renumbered, oneSeed+" --namespace 9999"), exitInconclusive, []string{`namespace 9999 is not active; .*namespace 10`}},
		{"the one that is destroyed is named", insisting(renumbered, oneSeed+" --namespace 010 --first-lba 0100"), exitPass, []string{
			`destroying the data in blocks 100 to 32767 of namespace 10 \(16 MiB`,
		}},
	})
	for image, content := range before {
		after, err := os.ReadFile(image)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, after), "%s was changed", image)
	}
}

func TestFailingAndSmallDrivesInTheRig(t *testing.T) {
	rigtest.NeedLong(t)
	t.Parallel()
	const failing, worn, shortTransfers, shortest = 0, 1, 2, 3
	runInGuest(t, vm.Config{Drives: []vm.Drive{
		failing:        {Image: blankImage(t, 64<<20), Errors: []vm.InjectedError{{Opcode: nvme.OpWrite, After: 20}}},
		worn:           {Image: blankImage(t, 64<<20), CriticalWarning: 4},
		shortTransfers: {Image: blankImage(t, 8<<30), BlockBytes: 4096, TransferPages: 16},
		shortest:       {Image: blankImage(t, 1<<30), TransferPages: 2},
	}}, []guestStep{
		{"every write fails but the first few", insisting(failing, "--no-devicetest --no-scenarios --seeds 3"), exitViolation, []string{
			`write \(opcode 0x01\) of \d+ blocks? at LBA \d+, with status write-fault`,
		}},
		{"an old warning is shown in words", insisting(worn, oneSeed), exitPass, []string{"reliability"}},
		{"transfers of 64 KiB", insisting(shortTransfers, "--no-devicetest --seeds 5"), exitPass, nil},
		{"transfers of 8 KiB", insisting(shortest, "--no-devicetest --seeds 5"), exitPass, nil},
	})
}
