package sim

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/scenario"
)

const twoWrites = "write r1 8 2 by=d1; write r2 8 2 by=d2; "

// reach takes steps that are parted by semicolons.
func (f *Frontier) reach(t *testing.T, steps string) (whole, lasting Fingerprint) {
	text := "doorbell-scenario 1\nmediator depth=2\ndriver d1 reference\ndriver d2 reference\n" + strings.ReplaceAll(steps, ";", "\n")
	script, err := scenario.Parse("steps", []byte(text))
	require.NoError(t, err)
	require.NoError(t, f.Begin(script, Options{}))
	for i := range script.Steps {
		_, obstacle := f.Do(&script.Steps[i])
		require.NoError(t, obstacle, "%v", script.Steps[i])
	}
	return f.Fingerprint(Future{Time: time.Second})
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
			var f Frontier
			whole, lasting := f.reach(t, twoWrites+c.one)
			otherWhole, otherLasting := f.reach(t, twoWrites+c.other)
			assert.Equal(t, c.sameWhole, whole == otherWhole)
			assert.Equal(t, c.sameLasting, lasting == otherLasting)
			fresh, _ := new(Frontier).reach(t, twoWrites+c.other)
			assert.Equal(t, fresh, otherWhole, "the earlier run left a mark")
		})
	}
}

func TestFingerprintsShowWhatOnlyTheMediatorKnows(t *testing.T) {
	var f Frontier
	before, _ := f.reach(t, twoWrites+"observe r1")
	f.simulator.world.guests[0].port.Detach() // which leaves nothing in the trace
	after, _ := f.Fingerprint(Future{Time: time.Second})
	assert.NotEqual(t, before, after)
}

func TestUnprintedFieldsExist(t *testing.T) {
	var f Frontier
	for _, steps := range []string{"move r1 propose-in-flight; propose r1", "crash", "power-cut"} {
		f.reach(t, twoWrites+steps)
	}
	var met []string
	for walked := range f.printer.walkers {
		for i := 0; walked.Kind() == reflect.Struct && i < walked.NumField(); i++ {
			met = append(met, walked.String()+"."+walked.Field(i).Name)
		}
	}
	assert.Subset(t, met, unprinted)
}
