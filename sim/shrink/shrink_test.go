package shrink_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

func under(t testing.TB, name string) sim.Options {
	return sim.Options{Spec: corpustest.Spec(t, name)}
}

type failingRun struct {
	script    *scenario.Scenario
	violation check.Violation
}

// find returns the first so many violations of runs that are otherwise conclusive.
func find(t testing.TB, options sim.Options, count int) (found []failingRun) {
	var simulator sim.Simulator
	for seed := uint64(1); len(found) < count; seed++ {
		require.Less(t, seed, uint64(2000), "too few seeds fail")
		script, err := simulator.Scenario(seed, options)
		require.NoError(t, err)
		result, err := simulator.Run(script, options)
		require.NoError(t, err)
		for i := 0; i < len(result.Violations) && len(result.Inconclusive) == 0; i++ {
			found = append(found, failingRun{script, result.Violations[i]})
		}
	}
	return found[:count]
}

func mustShrink(t testing.TB, script *scenario.Scenario, options sim.Options, broken check.Name) *scenario.Scenario {
	short, err := shrink.Scenario(script, options, broken)
	require.NoError(t, err)
	return short
}

func TestShrunkFilesAreShortAndFailAlike(t *testing.T) {
	for name, options := range map[string]sim.Options{
		"iommu-only": under(t, "iommu-only"), "no-durability": under(t, "no-durability"), "lie": {Lie: "drop-write"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, f := range find(t, options, 4) {
				original := f.script.String()
				short := mustShrink(t, f.script, options, f.violation.Check)
				require.Equal(t, original, f.script.String(), "the original was changed")
				require.LessOrEqual(t, len(short.Steps), 15, short)
				require.Equal(t, short, mustShrink(t, f.script, options, f.violation.Check))

				reread, err := scenario.Parse("short", []byte(short.String()))
				require.NoError(t, err)
				result, err := sim.Run(reread, sim.Options{})
				require.NoError(t, err)
				require.Empty(t, result.Inconclusive, short)
				require.NotNil(t, result.Broke(f.violation.Check), short)
				require.Equal(t, f.violation.Blame, result.Broke(f.violation.Check).Blame)
			}
		})
	}
}

// Without its finish steps the requests overlap, and Porcupine needs a budget to order them.
func TestShrinkingMakesNothingMoreInconclusive(t *testing.T) {
	script, err := scenario.Parse("", []byte(`doorbell-scenario 1
		write r1 0 1
		finish r1
		write r2 0 1
		finish r2
		read r3 0 1
		fault r3 return-old-data`))
	require.NoError(t, err)
	options := sim.Options{Checks: check.Options{LinearizabilityBudget: 1}}
	short := mustShrink(t, script, options, check.Order)
	require.Less(t, len(short.Steps), len(script.Steps))
	result, err := sim.Run(short, options)
	require.NoError(t, err)
	require.Empty(t, result.Inconclusive)
}

func TestOnlyAFailureShrinks(t *testing.T) {
	script := &scenario.Scenario{Steps: []scenario.Step{{Verb: scenario.Flush, Request: 1}}}
	require.Nil(t, mustShrink(t, script, sim.Options{}, check.Order))

	script.Steps[0].Request = 0
	_, err := shrink.Scenario(script, sim.Options{}, check.Order)
	require.ErrorAs(t, err, new(*scenario.Error))
}

func BenchmarkScenario(b *testing.B) {
	options := under(b, "iommu-only")
	found := find(b, options, 100)
	var shrunk, before, after, longest int
	for ; b.Loop(); shrunk++ {
		f := found[shrunk%len(found)]
		short := mustShrink(b, f.script, options, f.violation.Check)
		before, after, longest = before+len(f.script.Steps), after+len(short.Steps), max(longest, len(short.Steps))
	}
	b.ReportMetric(float64(before)/float64(shrunk), "steps-before")
	b.ReportMetric(float64(after)/float64(shrunk), "steps-after")
	b.ReportMetric(float64(longest), "steps-longest")
}

func ExampleScenario() {
	failing, _ := scenario.Parse("", []byte(`doorbell-scenario 1
		mediator depth=2
		read r1 0 8
		write r2 700 16 durable
		fault r2 drop-write
		flush r3`))
	short, _ := shrink.Scenario(failing, sim.Options{}, check.Order)
	fmt.Print(short)
	// Output:
	// doorbell-scenario 1
	//
	// write r1 0 1
	// fault r1 drop-write
}
