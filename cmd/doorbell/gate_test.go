package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
)

func TestGateScript(t *testing.T) {
	buildCache, err := exec.Command(testenv.NeedProgram(t, "go"), "env", "GOCACHE").Output()
	require.NoError(t, err)
	drivers, err := filepath.Abs("../../corpus/drivers")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/gate",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GOCACHE", strings.TrimSpace(string(buildCache)))
			env.Setenv("XDG_CACHE_HOME", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("DRIVERS", drivers)
			return os.CopyFS(filepath.Join(env.WorkDir, "corpus"), corpus.FS())
		},
		Condition: func(string) (isLong bool, err error) { return testenv.Scale(false, true), nil },
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "junit": scriptJUnit},
	})
}

func TestOnlyAWholeGateReplacesABaseline(t *testing.T) {
	baseline, err := os.ReadFile("../../sim/gate/testdata/version1-pass.json")
	require.NoError(t, err)
	for _, c := range []struct {
		result gate.Result
		isKept bool
	}{
		{gate.Result{Verdict: sim.Inconclusive, Interrupted: true}, true},
		{gate.Result{Verdict: sim.Violation, Interrupted: true}, true},
		{gate.Result{Verdict: sim.Inconclusive, Measures: new(gate.Measures)}, true},
		{gate.Result{Verdict: sim.Pass}, true},
		{gate.Result{Verdict: sim.Pass, Measures: new(gate.Measures)}, false},
		{gate.Result{Verdict: sim.Violation}, false},
	} {
		flags, cmd := gateFlags{savePath: filepath.Join(t.TempDir(), "base.json")}, newGateCommand()
		cmd.SetErr(io.Discard)
		require.NoError(t, flags.save(cmd, &c.result))
		require.FileExists(t, flags.savePath)

		require.NoError(t, os.WriteFile(flags.savePath, baseline, 0o600))
		require.NoError(t, flags.save(cmd, &c.result))
		after, err := os.ReadFile(flags.savePath)
		require.NoError(t, err)
		require.Equal(t, c.isKept, bytes.Equal(baseline, after), "%+v", c.result)
	}
}
