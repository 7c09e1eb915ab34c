package buswatch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

func TestFollowsAHostThroughWrapsAndAReset(t *testing.T) {
	controller, err := model.New(model.Config{DoorbellStride: 2})
	require.NoError(t, err)
	var bus Bus
	bus.Attach(controller)
	require.Equal(t, Doorbells{0x1000, 0x1010, 0x1020, 0x1030}, bus.Doorbells)
	host, err := adapter.Open(&bus, device.SystemClock(), adapter.Config{})
	require.NoError(t, err)
	for range 2 {
		for bus.AdminCompletions.TakeCompletion(bus.Mappings) != nil {
			bus.AdminCommands.Advance()
		}
		for range 3 * bus.AdminCommands.Entries {
			var command nvme.Command
			command.SetOpcode(nvme.AdminGetFeatures)
			want, err := host.Admin(command, nil)
			require.NoError(t, err)
			require.Equal(t, want.ID(), bus.AdminCommands.Command(bus.Mappings).ID())
			bus.AdminCommands.Advance()
			require.Equal(t, &want, bus.AdminCompletions.TakeCompletion(bus.Mappings))
			require.Nil(t, bus.AdminCompletions.TakeCompletion(bus.Mappings))
		}
		require.NoError(t, host.Disable())
		require.NoError(t, host.Enable())
	}
	require.NoError(t, host.Close())
	require.Empty(t, bus.Mappings)
}

func TestBytesStayWithinOneMapping(t *testing.T) {
	mappings := Mappings{{Address: 100, Memory: []byte("abcd")}, {Address: 104, Memory: []byte("efgh")}}
	require.Equal(t, "cd", string(mappings.Bytes(102, 2)))
	require.Nil(t, mappings.Bytes(102, 3))
	require.Nil(t, mappings.From(99))
	require.Nil(t, mappings.From(108))
}
