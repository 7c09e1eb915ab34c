package realhw

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/serve"
)

var servedWindow = fence.Window{First: 10_000, Blocks: MinWindowBlocks}

func (d *fakeDrive) servedTarget() Target {
	return Target{Bus: d, Serial: "MODEL-0001", First: servedWindow.First, Blocks: servedWindow.Blocks}
}

// serveWrites has a client write the export's first blocks one by one, and returns the NBD error of each.
func serveWrites(t *testing.T, target Target, config serve.Config, writes uint64) (summary *serve.Summary, statuses []byte, err error) {
	t.Chdir(t.TempDir())
	listener, err := serve.Listen("s")
	require.NoError(t, err)
	conn, err := net.Dial("unix", "s")
	require.NoError(t, err)
	defer conn.Close()
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		exchange := func(message []byte, answerBytes int) (answer []byte, ok bool) {
			answer = make([]byte, answerBytes)
			_, writeErr := conn.Write(message)
			_, readErr := io.ReadFull(conn, answer)
			return answer, writeErr == nil && readErr == nil
		}
		_, ok := exchange([]byte("\x00\x00\x00\x03IHAVEOPT\x00\x00\x00\x01\x00\x00\x00\x00"), 28)
		for block := uint64(0); ok && block < writes; block++ {
			request := binary.BigEndian.AppendUint64([]byte{0x25, 0x60, 0x95, 0x13, 0, 0, 0, 1, 15: 0}, block*512)
			var reply []byte
			if reply, ok = exchange(append(binary.BigEndian.AppendUint32(request, 512), bytes.Repeat([]byte{7}, 512)...), 16); ok {
				statuses = append(statuses, reply[7])
			}
		}
	}()
	summary, err = Serve(ctx, listener, target, config)
	<-ctx.Done()
	assert.NoFileExists(t, "s")
	return summary, statuses, err
}

func TestServeKeepsToItsWindow(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	summary, statuses, err := serveWrites(t, drive.servedTarget(), serve.Config{Moves: []string{"all"}, Odds: 1}, 100)
	require.NoError(t, err)
	assert.Equal(t, sim.Pass, summary.Verdict, "%+v", summary)
	assert.Equal(t, make([]byte, 100), statuses)
	assert.EqualValues(t, (MinWindowBlocks-2*guardBlocks)*512, summary.SizeBytes)
	assert.Contains(t, drive.changed, fence.Window{First: servedWindow.First + guardBlocks, Blocks: 1})
	assert.Equal(t, serve.Passed, summary.Checks[CheckGuards])
	assert.Empty(t, drive.changedOutside(servedWindow))
	assert.Empty(t, drive.bus.Mappings)
}

func TestServeIsFencedUnderTheIOMMUAlone(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	config := serve.Config{Sim: sim.Options{Spec: corpustest.Spec(t, "iommu-only")}, Moves: []string{"set-lba=0", "set-lba=10063", "swap-opcode"}}
	summary, statuses, err := serveWrites(t, drive.servedTarget(), config, 60)
	require.NoError(t, err)
	assert.Equal(t, sim.Violation, summary.Verdict)
	assert.Positive(t, summary.Drive.FenceRefusals)
	assert.Contains(t, statuses, byte(5))
	assert.Contains(t, statuses[50:], byte(0), "service goes on")
	assert.Equal(t, serve.Passed, summary.Checks[CheckGuards])
	assert.Empty(t, drive.changedOutside(servedWindow))
}

func TestServeFindsADriveThatWritesElsewhere(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	drive.onCommand = func(c *nvme.Command) {
		if c.Opcode() == nvme.OpWrite && c.Blocks() == 1 {
			c.SetLBA(c.LBA() - 1)
		}
	}
	summary, _, err := serveWrites(t, drive.servedTarget(), serve.Config{}, 1)
	require.NoError(t, err)
	assert.Equal(t, sim.Violation, summary.Verdict)
	assert.Equal(t, serve.Violated, summary.Checks[CheckGuards])
	assert.Equal(t, serve.Violated, summary.Checks[serve.Contents])
}

func TestServeKeepsToTheCap(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	target := drive.servedTarget()
	target.CapBytes = (2*guardBlocks + 2) * 512
	summary, statuses, err := serveWrites(t, target, serve.Config{}, 3)
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 0, 28}, statuses)
	assert.Equal(t, target.CapBytes, drive.writtenBytes)
	assert.Equal(t, sim.Inconclusive, summary.Verdict)
}

func TestServeRefusesBeforeItWrites(t *testing.T) {
	for says, spoil := range map[string]func(*fakeDrive, *Target, *serve.Config){
		"does not have the serial number": func(_ *fakeDrive, target *Target, _ *serve.Config) { target.Serial = "other" },
		"--overwrite":                     func(d *fakeDrive, _ *Target, _ *serve.Config) { d.store(t, 2, []byte{56: 0x53, 0xef, 511: 0}) },
		"at most 2031616 bytes":           func(_ *fakeDrive, _ *Target, c *serve.Config) { c.SizeBytes = 1 << 30 },
		"guard blocks alone":              func(_ *fakeDrive, target *Target, _ *serve.Config) { target.CapBytes = 512 },
		"no move or family":               func(_ *fakeDrive, _ *Target, c *serve.Config) { c.Moves = []string{"x"} },
	} {
		drive, config := newFakeDrive(t, model.Config{}), serve.Config{}
		target := drive.servedTarget()
		spoil(drive, &target, &config)
		summary, _, err := serveWrites(t, target, config, 1)
		assert.Nil(t, summary)
		assert.ErrorContains(t, err, says)
		assert.NotErrorAs(t, err, new(*UnavailableError))
		assert.Empty(t, drive.changed)
	}
}
