package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The lock opens to one input in 2^48, so only a fuzzer that has counters in its package finds that.
var lockedModule = map[string]string{
	"lock/lock.go": `package lock
		import "strings"
		//go:noinline
		func Opens(key string) bool {
			key += strings.Repeat(" ", 6)
			if key[0] == 'o' { if key[1] == 'p' { if key[2] == 'e' { if key[3] == 'n' { if key[4] == 'e' { if key[5] == 'd' { return true } } } } } }
			return false
		}`,
	"door/door.go": `package door
		import "example.com/m/lock"
		var Opens = lock.Opens`,
	"door/door_test.go": `package door
		import ("testing"; _ "example.com/m/helper")
		func try(t *testing.T, key string) { if Opens(key) { t.Fatal("the door opened") } }
		func FuzzUsual(f *testing.F) { f.Add("......"); f.Fuzz(try) }
		// FuzzDeclared has a comment.
		//
		//fuzzall:instrument ./helper ./lock/...
		func FuzzDeclared(f *testing.F) { f.Fuzz(try) }`,
	"helper/helper.go": "package helper",
	"unused/unused.go": "package unused\nfunc F(b bool) int { if b { return 1 }; return 0 }",
}

func TestWhichPackagesAreUnderTest(t *testing.T) {
	enterModule(t, lockedModule)
	targets, err := findTargets(t.Context(), ".", []string{"./door"})
	require.NoError(t, err)
	got := map[string][]string{}
	for _, target := range targets {
		got[target.name], err = target.underTest(t.Context())
		require.NoError(t, err)
	}
	assert.Equal(t, map[string][]string{
		"FuzzUsual": {"example.com/m/lock", "example.com/m/door"}, "FuzzDeclared": {"example.com/m/helper", "example.com/m/lock"},
	}, got)

	status, output := fuzzall(t, "-match Usual -instrument ./absent")
	assert.Equal(t, exitNotRun, status)
	assert.Contains(t, output, "absent")
}

func TestTheCountersExistInThePackagesUnderTestAndNowhereElse(t *testing.T) {
	enterModule(t, lockedModule)
	status, output := fuzzall(t, "-match Usual -workers 1 -time 200ms -instrument ./unused")
	assert.Equal(t, exitNotRun, status, output)
	assert.Contains(t, output, "not built with coverage instrumentation")

	status, output = fuzzall(t, "-match Usual -workers 1 -time 2m")
	assert.Equal(t, exitFinding, status, output)
	assert.Contains(t, output, "the door opened")
}
