// Package rigtest says what a test does on a machine without the QEMU rig.
package rigtest

import (
	"os"
	"testing"

	"github.com/doorbell/doorbell/realhw/vm"
)

// RequireVariable, set to 1, turns a missing rig from a skip into a failure.
const RequireVariable = "DOORBELL_REQUIRE_RIG"

// Need returns only if the rig can run, with any extra modules named.
func Need(t testing.TB, modules ...string) {
	t.Helper()
	switch err := vm.Check(vm.Config{Modules: modules}); {
	case err == nil:
	case os.Getenv(RequireVariable) == "1":
		t.Fatalf("%s=1, but %v", RequireVariable, err)
	default:
		t.Skip(err)
	}
}

// LongVariable, set to 1, adds the rig's tests that take minutes.
const LongVariable = "DOORBELL_LONG_RIG"

// Scale returns the size of a job: long if [LongVariable] asks for that, and otherwise short.
func Scale[T any](short, long T) T {
	if os.Getenv(LongVariable) == "1" {
		return long
	}
	return short
}

// NeedLong is [Need] for a test that runs only with [LongVariable].
func NeedLong(t testing.TB, modules ...string) {
	t.Helper()
	if Scale(true, false) {
		t.Skipf("it is long; set %s=1", LongVariable)
	}
	Need(t, modules...)
}
