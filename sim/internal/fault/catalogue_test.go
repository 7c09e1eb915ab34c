package fault

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestEveryFaultIsWholeAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/scenarios.md")
	require.NoError(t, err)
	for _, f := range All() {
		onCommand, lies := f.Target == NextCommand, f.Target == LyingCommand
		assert.True(t, (f.Alter != nil) == onCommand && (len(f.Odds) > 0) == onCommand, "%v: Alter and Odds go with the target NextCommand, and only with it", f)
		assert.True(t, (f.Lie != 0) == lies && (f.Class == trace.DeviceLie) == lies, "%v: Lie and DeviceLie go with the target LyingCommand, and only with it", f)
		assert.True(t, (f.Inject != nil) != (onCommand || lies), "%v: Inject goes with every target but the two of commands", f)
		assert.True(t, regexp.MustCompile("(?m)^\\|.*[` ]"+f.Name+"[` ].*\\|.*\\|$").Match(manual), "%v has no row in docs/scenarios.md", f)
	}
}
