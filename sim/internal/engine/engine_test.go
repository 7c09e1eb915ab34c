package engine

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/internal/fingerprint"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

func begun(t *testing.T, config Config) *Engine {
	e := new(Engine)
	config.Spec, config.Counts = spec.NVMe(), new(coverage.Counts)
	require.NoError(t, e.Begin(new(scenario.Scenario), config, nil))
	return e
}

func TestFingerprintsShowWhatOnlyTheMediatorKnows(t *testing.T) {
	e := begun(t, Config{})
	require.NoError(t, e.Do(&scenario.Step{Verb: scenario.Write, Request: 1, Blocks: 1}))
	sum := func() [16]byte {
		var p fingerprint.Printer
		p.Begin(e.Trace().Entries, 0, fingerprint.Future{})
		e.View().PrintRunning(&p, func(int) bool { return false })
		return p.Sum()
	}
	before := sum()
	require.Equal(t, before, sum())
	e.drivers.Get(1).Port().Detach() // which leaves nothing in the trace
	require.NotEqual(t, before, sum())
}

// exposed lists the ways in which a value of the type would let its holder reach memory of the engine's.
func exposed(t reflect.Type) (paths []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Func, reflect.Chan:
		return []string{t.String()}
	case reflect.Array:
		return exposed(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				paths = append(paths, exposed(field.Type)...)
			}
		}
	}
	return paths
}

func TestNoSchedulerCanReachAFieldOfTheEngine(t *testing.T) {
	for _, door := range []reflect.Type{reflect.TypeFor[Engine](), reflect.TypeFor[View]()} {
		for _, field := range reflect.VisibleFields(door) {
			assert.False(t, field.IsExported(), "%v.%s", door, field.Name)
		}
	}
	// These two return a slice that they made, or that they were given.
	ownSlices := []string{"Unstruck", "AppendMedia"}
	for method := range reflect.TypeFor[View]().Methods() {
		for result := range method.Type.Outs() {
			assert.True(t, len(exposed(result)) == 0 || slices.Contains(ownSlices, method.Name), "View.%s returns %v", method.Name, exposed(result))
		}
	}
	assert.NotEmpty(t, exposed(reflect.TypeFor[Outcome]()), "a pointer within a struct goes unnoticed")
}
