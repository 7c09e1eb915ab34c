//go:build linux

package live

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

// startAndStop returns what kept a server from starting.
func startAndStop(t *testing.T, config Config) error {
	listener, err := Listen("s")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	config.LogDir, config.Log.Policy, config.OnReady = "log", commitlog.SyncNever, func(*Server) error { stop(); return nil }
	_, err = Run(ctx, listener, config)
	return err
}

func TestALogKnowsItsImage(t *testing.T) {
	sample, err := os.ReadFile("testdata/image-version-1.json")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	const name = "my\n\xffdisk"
	same := Config{Image: name, SizeBytes: 1 << 20}
	require.NoError(t, startAndStop(t, same))
	require.NoError(t, errors.Join(os.Symlink(name, "link"), os.Truncate(name, 2<<20)))
	assert.NoError(t, startAndStop(t, Config{Image: "link", BlockBytes: 512}), "grown, and under another name")

	assert.ErrorContains(t, startAndStop(t, Config{Image: name, BlockBytes: 4096}), "give --block-bytes 512")
	assert.ErrorContains(t, startAndStop(t, Config{Image: "typo", SizeBytes: 1 << 20}), "remove log/image.json if the image was moved")
	assert.NoFileExists(t, "typo")
	require.NoError(t, os.Rename(name, "moved"))
	assert.ErrorContains(t, startAndStop(t, same), "is gone")
	assert.NoFileExists(t, name)
	require.NoError(t, os.Remove("log/image.json"))
	assert.NoError(t, startAndStop(t, Config{Image: "moved"}))

	require.NoError(t, os.WriteFile("log/image.json", append([]byte("\ufeff"), sample...), 0o600))
	assert.ErrorContains(t, startAndStop(t, Config{Image: "moved"}), "is of the image /srv/disk.img,")
	require.NoError(t, os.Rename("log/image.json", "log/drive.json"))
	assert.ErrorContains(t, startAndStop(t, Config{Image: "moved"}), "belongs to the drive in log/drive.json")
}

func TestAnImageInAnotherFormatGetsAWarningAtFirstUse(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.WriteFile("disk", []byte("QFI\xfb"), 0o600), os.Truncate("disk", 1<<20)))
	_, events := serve(t, Config{}, func(*Server, *nbdtest.Client) {})
	assert.Contains(t, events, "format=qcow2")
	_, events = serve(t, Config{}, func(*Server, *nbdtest.Client) {})
	assert.NotContains(t, events, "format=")
}
