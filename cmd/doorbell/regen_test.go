package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// The tests of sim/regen cover the loop quickly. This one builds and confines each driver.
func TestRegenWithRealBuilds(t *testing.T) {
	testenv.NeedLong(t)
	buildCache, err := exec.Command(testenv.NeedProgram(t, "go"), "env", "GOCACHE").Output()
	require.NoError(t, err)
	reference, err := filepath.Abs("../../mediator/driver/reference")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/regen",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GOCACHE", strings.TrimSpace(string(buildCache)))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("REFERENCE", reference)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits},
	})
}
