//go:build linux && (amd64 || arm64)

// What needs a real device is tested in the rig's guest, by package vm.

package vfio

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

func TestTheArenaIsValidAndClearOfTheBARs(t *testing.T) {
	x86 := []span{{0, 0xfedfffff}, {0xfef00000, 1<<39 - 1}}
	for _, c := range []struct {
		name        string
		valid, bars []span
		start, end  device.IOVA
	}{
		{"above 4 GiB", x86, []span{{0xfe000000, 0xfe003fff}, {}}, 1 << 32, 2 << 32},
		{"a BAR at 4 GiB", x86, []span{{0x100004000, 0x100007fff}}, 0x100009000, 0x200009000},
		{"a high BAR", x86, []span{{1 << 38, 1<<38 + 0x3fff}}, 1 << 32, 2 << 32},
		{"a small IOMMU", []span{{0, 0xfffff}, {0x200000, 0x200fff}}, nil, 0x1000, 0xfffff},
		{"all 64 bits", []span{{0, 1<<64 - 1}}, nil, 1 << 32, 2 << 32},
	} {
		space := newAddressSpace(c.valid, c.bars)
		assert.Equal(t, span{c.start, c.end}, span{space.start, space.end}, c.name)
	}
}

func TestMappingsKeepApartAndAddressesComeRoundLate(t *testing.T) {
	space := newAddressSpace([]span{{0, 256 * device.PageBytes}}, nil)
	memory, random := device.NewPages(256), rand.New(rand.NewPCG(1, 1))
	var previous device.IOVA
	wraps := 0
	for range 2000 {
		if len(space.live) == 8 {
			space.release(space.live[random.IntN(8)].address)
		}
		address, ok := space.take(memory[:(1+random.IntN(4))*device.PageBytes])
		require.True(t, ok)
		if address <= previous {
			require.Greater(t, previous, space.end/2)
			wraps++
		}
		previous = address
		var end device.IOVA
		for _, m := range space.live {
			require.GreaterOrEqual(t, m.address, end+device.PageBytes)
			end = m.address + device.IOVA(len(m.memory))
		}
		require.Less(t, end, space.end)
	}
	assert.Greater(t, wraps, 10)
	_, ok := space.take(memory)
	assert.False(t, ok)
}

func TestOpenSaysWhatToDo(t *testing.T) {
	if os.Getpagesize() != device.PageBytes {
		t.Skip("this kernel's pages are refused before anything else")
	}
	const bdf = "0000:01:00.0"
	root := t.TempDir()
	folder, noIOMMU := filepath.Join(root, devicesFolder, bdf), filepath.Join(root, "dev/vfio/noiommu-5")
	assert.ErrorContains(t, new(Device).open(root, "../"+bdf), "not a PCI address")
	for _, step := range []struct {
		refusal string
		mend    func() error
	}{
		{"no such PCI device", func() error { return os.MkdirAll(folder, 0o755) }},
		{"intel_iommu=on", func() error { return os.Symlink("../5", folder+"/iommu_group") }},
		{"not bound to vfio-pci", func() error { return os.Symlink("../vfio-pci", folder+"/driver") }},
		{"modprobe vfio-pci", func() error { return os.MkdirAll(noIOMMU, 0o755) }},
		{"no-IOMMU mode", func() error { return nil }},
	} {
		assert.ErrorContains(t, new(Device).open(root, bdf), step.refusal)
		require.NoError(t, step.mend())
	}
}

func TestRegistersThatFaultReadAsGone(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "bar"))
	require.NoError(t, err)
	require.NoError(t, file.Truncate(device.PageBytes))
	d := &Device{function: file}
	d.registers, err = unix.Mmap(int(file.Fd()), 0, device.PageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)

	d.WriteRegister(nvme.RegCC, 0x04030201)
	assert.Equal(t, []byte{0, 1, 2, 3, 4, 0}, d.registers[nvme.RegCC-1:][:6])
	assert.Equal(t, uint32(0x04030201), d.ReadRegister(nvme.RegCC))
	assert.Equal(t, gone, d.ReadRegister(nvme.RegCC+1))
	assert.Equal(t, gone, d.ReadRegister(device.PageBytes))

	require.NoError(t, file.Truncate(0)) // now every access raises SIGBUS
	d.WriteRegister(nvme.RegCC, 1)
	assert.Equal(t, gone, d.ReadRegister(nvme.RegCC))

	require.NoError(t, d.Close())
	require.NoError(t, d.Close())
	_, err = d.Map(device.NewPages(1), device.Read)
	assert.ErrorContains(t, err, "closed")
}
