//go:build linux && (amd64 || arm64)

package process

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestADriverIsWatchedBetweenEvents(t *testing.T) {
	for attack, kind := range map[string]confine.Kind{"spin": confine.Hang, "frozen-memory": confine.Memory, "socket": confine.Escape} {
		t.Run(attack, func(t *testing.T) {
			d := open(t, hostiletest.Executable(t, "later "+attack), tight).New()
			// On a loaded machine the attack may come before the answer.
			_, _ = handle(d, hello, request)
			if kind == confine.Hang {
				setPatience(d, 100*time.Millisecond)
			}
			require.Eventually(t, func() bool { return !slices.Contains(children(t), pidOf(d)) }, 30*time.Second, 50*time.Millisecond)
			_, err := handle(d, &driver.Tick{})
			requireFailure(t, err, kind, "")
		})
	}
}

func TestAQuietDriverIsLeftAlone(t *testing.T) {
	d := open(t, honest(t), tight).New()
	time.Sleep(3 * idleInterval)
	said, err := handle(d, hello, request)
	require.NoError(t, err)
	require.Equal(t, heard{request.Request}, said)
}
