// Package rigtest is for tests that need the QEMU rig. On a machine without QEMU or a kernel,
// such a test is skipped with the reason, or fails if DOORBELL_REQUIRE_TOOLS=1.
package rigtest

import (
	"errors"
	"os"
	"testing"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/realhw/vm"
)

// Need ends the test unless the rig can run, with any extra kernel modules named.
func Need(t testing.TB, modules ...string) {
	t.Helper()
	if err := vm.Check(vm.Config{Modules: modules}); err != nil {
		testenv.Lack(t, err)
	}
}

// NeedLong is [Need] for a test that runs only with DOORBELL_LONG=1.
func NeedLong(t testing.TB, modules ...string) {
	t.Helper()
	testenv.NeedLong(t)
	Need(t, modules...)
}

// NewerQEMU returns the emulator that $DOORBELL_NEWER_QEMU names, which is version 10 or later. .ci/install-newer-qemu gets one.
func NewerQEMU(t testing.TB) string {
	t.Helper()
	path := os.Getenv("DOORBELL_NEWER_QEMU")
	if path == "" {
		testenv.Lack(t, errors.New("DOORBELL_NEWER_QEMU is not set; .ci/install-newer-qemu prints its value"))
	}
	return path
}
