//go:build linux

package realhw

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/scenario"
)

// serveLive has a client send the requests one by one, in the current folder. It returns the server's error and theirs.
func serveLive(t *testing.T, target Target, profile *scenario.Profile, logDir string, requests ...nbd.Request) error {
	listener, err := live.Listen("s")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var clientErr error
	go func() {
		defer stop()
		if client, err := nbdtest.Dial("s"); err == nil {
			defer client.Close()
			for _, r := range requests {
				clientErr = errors.Join(clientErr, client.Do(r))
			}
		}
	}()
	_, err = ServeLive(ctx, listener, target, profile, live.Config{LogDir: logDir})
	<-ctx.Done()
	return errors.Join(err, clientErr)
}

func TestServeLiveExportsItsWholeWindowAndWritesNothingElse(t *testing.T) {
	t.Chdir(t.TempDir())
	drive := newFakeDrive(t, model.Config{})
	target := drive.servedTarget()
	target.CapBytes = 1
	write := func(block int64) nbd.Request {
		return nbd.Request{Command: nbd.Write, Offset: block * 512, Data: make([]byte, 512)}
	}
	require.NoError(t, serveLive(t, target, nil, "log", write(0), write(MinWindowBlocks-1)))
	assert.ErrorIs(t, serveLive(t, target, nil, "log", write(MinWindowBlocks)), syscall.ENOSPC)
	assert.ErrorIs(t, serveLive(t, target, &scenario.Profile{NoDiscard: true}, "log", nbd.Request{Command: nbd.Trim, Length: 512}), syscall.EINVAL)
	assert.Equal(t, []fence.Window{{First: servedWindow.First, Blocks: 1}, {First: servedWindow.End() - 1, Blocks: 1}}, drive.changed)
	assert.Empty(t, drive.bus.Mappings)
}

func TestServeLiveKnowsItsOwnDrive(t *testing.T) {
	sample, err := os.ReadFile("testdata/drive-version-1.json")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	drive := newFakeDrive(t, model.Config{})
	target := Target{Bus: drive, Serial: "MODEL-0001", Blocks: MinWindowBlocks}
	require.NoError(t, serveLive(t, target, nil, "log", nbd.Request{Command: nbd.Write, Offset: 510, Data: []byte("\x55\xaa")}))

	assert.NoError(t, serveLive(t, target, nil, "log"), "the partition table is the client's own")
	assert.ErrorContains(t, serveLive(t, target, nil, "new"), "holds MBR")
	assert.NoDirExists(t, "new")
	for why, change := range map[string]func(*Target){
		"does not have the serial number":           func(t *Target) { t.Serial = "MODEL-0002" },
		"confirm by giving":                         func(t *Target) { t.Serial = "" },
		"this is 4096 blocks of 512 bytes at LBA 8": func(t *Target) { t.First, t.Overwrite = 8, true },
		"this is 5000 blocks":                       func(t *Target) { t.Blocks = 5000 },
	} {
		other := target
		change(&other)
		assert.ErrorContains(t, serveLive(t, other, nil, "log"), why)
	}
	target.Overwrite = true
	assert.NoError(t, serveLive(t, target, nil, "new"))

	target.Overwrite = false
	for text, why := range map[string]string{string(sample): "", "{": "should say which drive", `{"version": 2}`: "has version 2"} {
		require.NoError(t, os.WriteFile("log/drive.json", []byte(text), 0o600))
		if err := serveLive(t, target, nil, "log"); why == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, why)
		}
	}
	require.NoError(t, os.Rename("log/drive.json", "log/image.json"))
	assert.ErrorContains(t, serveLive(t, target, nil, "log"), "belongs to the image")
	assert.Len(t, drive.changed, 1)
}
