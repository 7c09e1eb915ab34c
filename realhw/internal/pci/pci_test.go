package pci

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	bdf     = "0000:01:00.0"
	drive   = "sys/bus/pci/devices/" + bdf + "/"
	sibling = "sys/bus/pci/devices/0000:01:00.1/"
	group   = "sys/kernel/iommu_groups/7/"
	drivers = "sys/bus/pci/drivers/"
	block   = "sys/class/block/"
)

// put applies lines of the forms "path=text", "path->target" and "-path".
func put(t *testing.T, s System, lines ...string) {
	for _, line := range lines {
		if path, ok := strings.CutPrefix(line, "-"); ok {
			require.NoError(t, os.RemoveAll(s.path(path)))
			continue
		}
		path, target, isLink := strings.Cut(line, "->")
		path, content, _ := strings.Cut(path, "=")
		require.NoError(t, os.MkdirAll(filepath.Dir(s.path(path)), 0o755))
		require.NoError(t, os.RemoveAll(s.path(path)))
		if isLink {
			require.NoError(t, os.Symlink(s.path(target), s.path(path)))
		} else {
			require.NoError(t, os.WriteFile(s.path(path), []byte(content+"\n"), 0o644))
		}
	}
}

// fakeSystem has an idle drive, whose second namespace is reached through multipath.
func fakeSystem(t *testing.T, changes ...string) System {
	s := System(t.TempDir())
	put(t, s,
		drive+"class=0x010802", drive+"vendor=0x144d", drive+"device=0xa808", drive+"driver_override=(null)", drive+"remove=",
		drive+"driver->"+drivers+"nvme", drive+"iommu_group->"+group, group+"devices/"+bdf+"=", sibling+"class=0x020000",
		drive+"nvme/nvme3/model=Fast  ", drive+"nvme/nvme3/serial= S1",
		drive+"nvme/nvme3/nvme3n1/nsid=9", drive+"nvme/nvme3/nvme3n1/size=8", drive+"nvme/nvme3/nvme3n1/queue/zoned=none",
		drive+"nvme/nvme3/nvme5c3n2/nsid=1", drive+"nvme/nvme3/nvme5c3n2/queue/zoned=host-managed", drive+"nvme/nvme3/ng3n1/x=",
		block+"nvme3n1/dev=259:0", block+"nvme3n1/nvme3n1p1/x=", block+"nvme3n1p1/dev=259:1", block+"nvme5n2/dev=259:2",
		"dev/nvme3n1=", "dev/nvme3n1p1=", "dev/nvme5n2=",
		drivers+"nvme/unbind=", drivers+"nvme/bind=", drivers+"vfio-pci/unbind=", drivers+"vfio-pci/bind=", "sys/bus/pci/rescan=",
		"proc/self/mountinfo=1 0 259:10 / / rw - ext4 /dev/nvme3n10 rw", "proc/swaps=Filename Type\n/dev/nvme3n11 partition",
		block+"loop0/loop/backing_file=/dev/nvme3n10", "proc/40/fd/3->dev/nvme3n10",
		"proc/self/limits=Max locked memory  unlimited  unlimited  bytes", "proc/self/status=CapEff:\t0000000000000000")
	put(t, s, changes...)
	return s
}

func TestList(t *testing.T) {
	found, err := fakeSystem(t).List()
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.NoError(t, found[0].Refusal())
	require.Len(t, found[0].Obstacles, 1)
	assert.Equal(t, NotBound, found[0].Obstacles[0].Kind)
	found[0].Obstacles = nil
	assert.Equal(t, Controller{BDF: bdf, ID: "144d:a808", Model: "Fast", Serial: "S1",
		Driver: "nvme", Group: "7",
		Namespaces: []Namespace{{1, 0, "/dev/nvme5n2", true}, {9, 4096, "/dev/nvme3n1", false}}}, found[0])

	_, err = System(t.TempDir()).List()
	assert.ErrorContains(t, err, "needs Linux")
}

func TestAControllerThatIsStartingHasNoIdentityYet(t *testing.T) {
	for state, serial := range map[string]string{"live": "S1", "resetting": ""} {
		c, err := fakeSystem(t, drive+"nvme/nvme3/state="+state).Inspect(bdf)
		require.NoError(t, err)
		assert.Equal(t, serial, c.Serial)
		assert.Len(t, c.Namespaces, 2)
	}
}

func TestInspectChecksTheAddress(t *testing.T) {
	s := fakeSystem(t)
	c, err := s.Inspect("01:00.0")
	require.NoError(t, err)
	assert.Equal(t, bdf, c.BDF)
	for address, want := range map[string]string{"01:00.1": "not an NVMe", "02:0A.0": "no such", "../" + bdf: "not a PCI address"} {
		_, err := s.Inspect(address)
		assert.ErrorContains(t, err, want)
	}
}

func TestEachObstacleStopsBind(t *testing.T) {
	const lowLimit = "proc/self/limits=Max locked memory  8388608  8388608  bytes"
	const target = "sys/kernel/config/nvmet/subsystems/t/namespaces/1/"
	const shared = group + "devices/0000:01:00.1="
	for _, c := range []struct {
		kind    Kind
		says    string
		changes []string
	}{
		{Mounted, "nvme3n1p1 is mounted on /a b", []string{`proc/self/mountinfo=1 0 259:1 / /a\040b rw shared:1 - ext4 /dev/root rw`}},
		{Mounted, "nvme5n2 is mounted", []string{"proc/self/mountinfo=1 0 259:2 / /m rw - xfs /dev/other rw"}},
		{Mounted, "nvme3n1 is mounted", []string{"dev/disk/x->dev/nvme3n1", "proc/self/mountinfo=1 0 0:33 / /m rw - btrfs /dev/disk/x rw"}},
		{Swap, "swapoff /dev/nvme3n1p1", []string{"proc/swaps=Filename Type\n/dev/nvme3n1p1 partition"}},
		{Held, "nvme3n1p1 is held by dm-0", []string{block + "nvme3n1p1/holders/dm-0="}},
		{Held, "nvme5n2 is held by md1", []string{block + "nvme5n2/holders/md1="}},
		{Held, "nvme3n1p1 is held by loop2", []string{block + "loop2/loop/backing_file=/dev/nvme3n1p1"}},
		{Held, "exported by the NVMe target t", []string{target + "device_path=/dev/nvme5n2", target + "enable=1"}},
		{Held, "nvme3n1 is open in process 41 (qemu)", []string{"proc/41/comm=qemu", "proc/41/fd/9->dev/nvme3n1p1"}},
		{Unchecked, "cannot tell whether nvme5n2", []string{"-dev/nvme5n2"}},
		{Unchecked, "uio_pci_generic", []string{drive + "driver->" + drivers + "uio_pci_generic"}},
		{NoIOMMU, "intel_iommu=on", []string{"-" + drive + "iommu_group"}},
		{NoIOMMUMode, "noiommu_mode", []string{group + "name=vfio-noiommu"}},
		{GroupNotViable, "0000:01:00.1, which igb drives", []string{shared, sibling + "driver->" + drivers + "igb"}},
		{Memlock, "8192 KiB", []string{lowLimit}},
		{NotBound, "", []string{lowLimit, "proc/self/status=CapEff:\t0000000000004000"}},
		{NotBound, "", []string{shared, sibling + "driver->" + drivers + "pcieport"}},
	} {
		s := fakeSystem(t, c.changes...)
		found, err := s.Inspect(bdf)
		require.NoError(t, err)
		assert.Equal(t, c.kind, found.Obstacles[0].Kind, c.changes)
		if c.kind != NotBound {
			_, err = s.Bind(bdf)
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, "(null)", readText(s.path(drive, "driver_override")))
			assert.Empty(t, readText(s.path(drivers, "nvme/unbind")))
		}
	}
}

func TestBindAndRestore(t *testing.T) {
	s := fakeSystem(t, drive+"driver_override=pci-stub")
	written := func() (lines []string) {
		for _, path := range []string{drivers + "nvme/unbind", drivers + "vfio-pci/bind", drivers + "vfio-pci/unbind", drivers + "nvme/bind", drive + "driver_override"} {
			lines = append(lines, readText(s.path(path)))
		}
		return lines
	}
	restore, err := s.Bind(bdf)
	require.NoError(t, err)
	assert.Equal(t, []string{bdf, bdf, "", "", "vfio-pci"}, written())
	put(t, s, drive+"driver->"+drivers+"vfio-pci")
	require.NoError(t, restore())
	assert.Equal(t, []string{bdf, bdf, bdf, bdf, "pci-stub"}, written())

	s = fakeSystem(t, "-"+drivers+"vfio-pci/bind")
	_, err = s.Bind(bdf)
	assert.ErrorContains(t, err, "bind "+bdf)
	assert.Empty(t, readText(s.path(drive, "driver_override")), "a failed Bind restores")

	_, err = fakeSystem(t, "-"+drivers+"vfio-pci").Bind(bdf)
	assert.ErrorContains(t, err, "modprobe")
}

func TestRediscover(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	s := fakeSystem(t, "-"+drive)
	_, err := s.Rediscover(ended, bdf)
	assert.ErrorIs(t, err, ErrAbsent)
	assert.Equal(t, "1", readText(s.path("sys/bus/pci/rescan")))

	s = fakeSystem(t, block+"nvme3n1/holders/dm-0=")
	_, err = s.Rediscover(ended, bdf)
	assert.ErrorContains(t, err, "held")
	assert.Empty(t, readText(s.path(drive, "remove")))
}
