package search

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/fingerprint"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

const twoWrites = "write r1 8 2 by=d1; write r2 8 2 by=d2; "

// reach takes steps that are parted by semicolons.
func (f *Run) reach(t *testing.T, steps string) (whole, lasting [16]byte) {
	text := "doorbell-scenario 1\nmediator depth=2\ndriver d1 reference\ndriver d2 reference\n" + strings.ReplaceAll(steps, ";", "\n")
	script, err := scenario.Parse("steps", []byte(text))
	require.NoError(t, err)
	if strings.Contains(steps, "batch") {
		script.Mediator.LogSegmentBytes = 400
	}
	e := cmp.Or(f.engine, new(engine.Engine))
	require.NoError(t, e.Begin(script, engine.Config{Spec: spec.NVMe(), Counts: new(coverage.Counts), Scripted: true}, nil))
	f.Begin(e)
	for i := range script.Steps {
		_, obstacle := f.Do(&script.Steps[i])
		require.NoError(t, obstacle, "%v", script.Steps[i])
	}
	return f.Fingerprint(fingerprint.Future{Time: time.Second})
}

func TestFingerprints(t *testing.T) {
	for _, c := range []struct {
		name, one, other       string
		sameWhole, sameLasting bool
	}{
		{"other tokens", "observe r1; observe r2", "observe r2; observe r1", true, true},
		{"refused for another field", "move r1 shift-lba; propose r1", "move r1 wrong-namespace; propose r1", true, true},
		{"superseded", "observe r1", "observe r1; observe r1 again", false, true},
		{"expired", "observe r1; wait 1s", "wait 1s; observe r1", false, true},
		{"executed", "propose r1", "execute r1", false, false},
		{"written last", "finish r1; finish r2", "finish r2; finish r1", false, false},
		{"kept by a power cut", "finish r1; power-cut", "finish r1; power-cut keep=1", false, false},
		{"lost with the mediator", "observe r1; crash", "crash", true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var f Run
			whole, lasting := f.reach(t, twoWrites+c.one)
			otherWhole, otherLasting := f.reach(t, twoWrites+c.other)
			assert.Equal(t, c.sameWhole, whole == otherWhole)
			assert.Equal(t, c.sameLasting, lasting == otherLasting)
			fresh, _ := new(Run).reach(t, twoWrites+c.other)
			assert.Equal(t, fresh, otherWhole, "the earlier run left a mark")
		})
	}
}

func TestUnprintedFieldsExist(t *testing.T) {
	var f Run
	for _, steps := range []string{"move r1 propose-in-flight; propose r1", "crash; restart", "power-cut"} {
		f.reach(t, twoWrites+steps)
	}
	f.reach(t, twoWrites+"observe r1; batch r1")
	assert.Empty(t, f.printer.Unmet())
}
