// Package rigtest says what a test does on a machine without the QEMU rig.
package rigtest

import (
	"testing"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw/vm"
)

// Need returns only if the rig can run, with any extra modules named.
func Need(t testing.TB, modules ...string) {
	t.Helper()
	if err := vm.Check(vm.Config{Modules: modules}); err != nil {
		testenv.Lack(t, err)
	}
}

// NeedLong is [Need] for a long test.
func NeedLong(t testing.TB, modules ...string) {
	t.Helper()
	testenv.NeedLong(t)
	Need(t, modules...)
}
