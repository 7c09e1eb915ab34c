package adapter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

func TestShutdown(t *testing.T) {
	const notice = "write 14=464001"

	r := newRig(t, model.Config{})
	require.NoError(t, r.mustOpen(t, 1).Close())
	assert.NotContains(t, r.calls, notice)
	require.NoError(t, r.mustOpen(t, 1).Shutdown())
	assert.Contains(t, r.calls, notice)
	assert.Zero(t, r.live)

	r.read = func(register device.Register, value uint32) uint32 {
		if register == nvme.RegCSTS {
			return value & nvme.CSTSReady
		}
		return value
	}
	assert.ErrorContains(t, r.mustOpen(t, 1).Shutdown(), "did not complete")
	assert.Zero(t, r.live)

	r = newRig(t, model.Config{Manual: true})
	busy := r.mustOpen(t, 1)
	busy.Submit(&nvme.Command{})
	assert.ErrorContains(t, busy.Shutdown(), "idle")
	assert.NotContains(t, r.calls, notice)
	assert.Zero(t, r.live)
}
