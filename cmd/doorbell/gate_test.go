package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
)

func TestGateScript(t *testing.T) {
	buildCache, err := exec.Command(testenv.NeedProgram(t, "go"), "env", "GOCACHE").Output()
	require.NoError(t, err)
	drivers, err := filepath.Abs("../../corpus/drivers")
	require.NoError(t, err)
	runScripts(t, "testdata/gate", map[string]string{"GOCACHE": strings.TrimSpace(string(buildCache)), "XDG_CACHE_HOME": t.TempDir(), "DRIVERS": drivers})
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
