//go:build linux && (amd64 || arm64)

package process

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw/vm"
)

// The rig's kernel is a distribution's, and so likely to differ from the host's.
func TestInTheRig(t *testing.T) {
	rigtest.NeedLong(t)
	result, err := vm.Run(t.Context(), vm.Config{
		MemoryMiB: 1024,
		Files:     []vm.File{{Name: "hostile", Data: hostiletest.Blank(t)}},
		Commands: []vm.Command{{
			Args: []string{"-test.v", "-test.run", "TestAttacksAreContained|TestADriverHasNothing|TestLandlockAlone|TestNothingOutlives"},
			Env:  []string{hostiletest.PrebuiltVariable + "=" + vm.InputFolder + "/hostile", testenv.RequireVariable + "=1"},
		}},
	})
	require.NoError(t, err)
	output := string(result.Outputs[0].Stdout) + string(result.Outputs[0].Stderr)
	assert.Zero(t, result.Outputs[0].ExitStatus, output)
	assert.Equal(t, 4, strings.Count(output, "\n--- PASS"), output)
}
