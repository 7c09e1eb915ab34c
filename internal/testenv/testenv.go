// Package testenv says what a test does when it is long, or needs a program that is missing.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

const (
	// LongVariable, set to 1, adds the tests that are too long for every run.
	LongVariable = "DOORBELL_LONG"
	// RequireVariable, set to 1, turns a missing program from a skip into a failure.
	RequireVariable = "DOORBELL_REQUIRE_TOOLS"
)

// Scale returns the size of a job: long if [LongVariable] asks for that, and otherwise short.
func Scale[T any](short, long T) T {
	if os.Getenv(LongVariable) == "1" {
		return long
	}
	return short
}

// NeedLong skips the test unless [LongVariable] is set.
func NeedLong(t testing.TB) {
	t.Helper()
	if Scale(true, false) {
		t.Skipf("it is long; set %s=1", LongVariable)
	}
}

// NeedProgram returns the path of an installed program.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lack(t, err)
	}
	return path
}

// Lack skips a test because the machine lacks something, or fails it under [RequireVariable].
func Lack(t testing.TB, cause error) {
	t.Helper()
	if os.Getenv(RequireVariable) == "1" {
		t.Fatalf("%s=1, but %v", RequireVariable, cause)
	}
	t.Skip(cause)
}
