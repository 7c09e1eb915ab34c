package fault

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestEveryFaultIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/scenarios.md")
	require.NoError(t, err)
	for _, f := range All() {
		assert.True(t, regexp.MustCompile("(?m)^\\|.*[` ]"+f.Name+"[` ].*\\|.*\\|$").Match(manual), "%v has no row in docs/scenarios.md", f)
	}
}

func TestAnIncompleteFaultIsRefused(t *testing.T) {
	hangs := Named("hang").Alter
	for missing, f := range map[string]Fault{
		"Odds": {Class: trace.ControllerFault, Alter: hangs}, "Class": {Alter: hangs, Odds: rarely},
		"Lie": {Target: LyingCommand}, "Inject": {Target: Running},
	} {
		assert.Contains(t, f.flaw(), missing)
	}
}
