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
