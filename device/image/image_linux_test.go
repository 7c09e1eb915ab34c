package image

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
)

func TestConformance(t *testing.T) {
	d, err := Open(filepath.Join(t.TempDir(), "disk"), Config{SizeBytes: 8 << 20})
	require.NoError(t, err)
	report, err := devicetest.Run(d, device.SystemClock(), devicetest.Options{Window: devicetest.Window{Blocks: 16384}})
	t.Log(report)
	require.NoError(t, err)
	require.NoError(t, report.Err())
	require.NoError(t, d.Close())
}
