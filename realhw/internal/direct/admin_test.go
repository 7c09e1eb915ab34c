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
	open := func(below device.Bus) *Disk {
		bus, window := fence.New(below, new(fence.Meter)), fence.Window{Blocks: 8}
		bus.Policy = fence.Policy{Namespace: 1, BlockBytes: 512, Readable: window, Writable: window}
		disk, err := Open(t.Context(), bus, new(virtualClock), 1)
		require.NoError(t, err)
		return disk
	}
	written, read := bytes.Repeat([]byte{7}, 512), make([]byte, 512)
	for _, shutsDown := range []bool{false, true} {
		drive, err := model.New(model.Config{Capacity: 8})
		require.NoError(t, err)
		disk := open(drive)
		require.NoError(t, disk.Write(0, written))
		if shutsDown {
			require.NoError(t, disk.Shutdown())
		}
		require.NoError(t, disk.Close())
		drive.PowerCut(0, 0)
		drive.ReadMedia(0, read)
		require.Equal(t, shutsDown, bytes.Equal(written, read))

		disk = open(neverShutsDown{drive})
		require.ErrorContains(t, disk.Shutdown(), "did not complete")
		require.ErrorContains(t, disk.Shutdown(), "deleting a queue")
		disk.lost = bytes.ErrTooLarge
		require.ErrorContains(t, disk.Shutdown(), "idle")
	}
}
