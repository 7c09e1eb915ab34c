package direct

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

func open(t *testing.T, below device.Bus, meter *fence.Meter, writable fence.Window) *Disk {
	bus := fence.New(below, meter)
	bus.Policy = fence.Policy{Namespace: 1, BlockBytes: 512, Readable: fence.Window{Blocks: 200}, Writable: writable}
	disk, err := Open(t.Context(), bus, new(virtualClock), 1)
	require.NoError(t, err)
	return disk
}

func TestDisk(t *testing.T) {
	drive, err := model.New(model.Config{Capacity: 100})
	require.NoError(t, err)
	meter := new(fence.Meter)
	disk := open(t, drive, meter, fence.Window{First: 10, Blocks: 50})

	written, read := make([]byte, 41*512), make([]byte, 41*512)
	Pattern{Execution: 7, BlockBytes: 512}.Fill(written, 10)
	require.NoError(t, disk.Write(10, written))
	require.NoError(t, disk.Flush())
	drive.ReadMedia(10, read)
	require.Equal(t, written, read)
	clear(read)
	_, err = disk.ReadAt(read, 10*512)
	require.NoError(t, err)
	require.Equal(t, written, read)

	require.ErrorContains(t, disk.Write(10, written[:100]), "not whole blocks")
	var failed *StatusError
	require.ErrorAs(t, disk.Read(99, read), &failed)
	require.Equal(t, nvme.StatusLBARange, failed.Status)
	require.ErrorContains(t, disk.Write(9, written), "the fence refused")
	require.ErrorContains(t, disk.Flush(), "the fence refused")
	require.EqualValues(t, len(written), meter.WrittenBytes)
	require.NoError(t, disk.Close())
}

func TestAPatternIsThatOfOneExecutionAndPlace(t *testing.T) {
	ours, earlier := Pattern{Execution: 1 << 32, BlockBytes: 512}, Pattern{Execution: 1<<32 | 1<<60, BlockBytes: 512}
	data, old := make([]byte, 3*512), make([]byte, 3*512)
	ours.Fill(data, 5)
	earlier.Fill(old, 5)
	torn := append(bytes.Clone(data[:2*512+256]), old[2*512+256:]...)
	for _, c := range []struct {
		data       []byte
		lba, wrong nvme.LBA
	}{{data, 5, 0}, {data, 6, 6}, {old, 5, 5}, {torn, 5, 7}} {
		wrong, found := ours.FirstWrong(c.data, c.lba)
		require.Equal(t, c.wrong, wrong)
		require.Equal(t, c.wrong != 0, found)
	}
}

type virtualClock struct{ now time.Duration }

func (c *virtualClock) Now() time.Duration    { return c.now }
func (c *virtualClock) Sleep(d time.Duration) { c.now += d }

// neverShutsDown shows no bit of CSTS but RDY.
type neverShutsDown struct{ device.Bus }

func (b neverShutsDown) ReadRegister(register device.Register) uint32 {
	if register == nvme.RegCSTS {
		return b.Bus.ReadRegister(register) & nvme.CSTSReady
	}
	return b.Bus.ReadRegister(register)
}

func TestShutdown(t *testing.T) {
	written, read := bytes.Repeat([]byte{7}, 512), make([]byte, 512)
	for _, shutsDown := range []bool{false, true} {
		drive, err := model.New(model.Config{Capacity: 8})
		require.NoError(t, err)
		disk := open(t, drive, new(fence.Meter), fence.Window{Blocks: 8})
		require.NoError(t, disk.Write(0, written))
		if shutsDown {
			require.NoError(t, disk.Shutdown())
		}
		require.NoError(t, disk.Close())
		drive.PowerCut(0, 0)
		drive.ReadMedia(0, read)
		require.Equal(t, shutsDown, bytes.Equal(written, read))

		disk = open(t, neverShutsDown{drive}, new(fence.Meter), fence.Window{})
		require.ErrorContains(t, disk.Shutdown(), "did not complete")
		require.ErrorContains(t, disk.Shutdown(), "deleting a queue")
		disk.lost = bytes.ErrTooLarge
		require.ErrorContains(t, disk.Shutdown(), "idle")
	}
}
