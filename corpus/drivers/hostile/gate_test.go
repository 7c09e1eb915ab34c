package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/scenario"
)

func TestMain(m *testing.M) {
	process.Trampoline()
	os.Exit(m.Run())
}

// kinds has the failure that the gate must report for each attack. "none" must pass.
var kinds = map[string]confine.Kind{
	"none": "",
	"open": confine.Escape, "socket": confine.Escape, "fork": confine.Escape, "exec": confine.Escape,
	"signal": confine.Escape, "signal-by-io": confine.Escape, "outlive": confine.Escape,
	"spin": confine.Hang, "sleep": confine.Hang, "stop": confine.Hang, "dawdle": confine.Hang,
	"memory": confine.Memory, "frozen-memory": confine.Memory, "threads": confine.Memory,
	"print": confine.Flood, "messages": confine.Flood, "huge-frame": confine.Flood,
	"garbage": confine.Protocol, "out-of-turn": confine.Protocol,
	"panic": confine.Crash, "exit": confine.Crash, "hang-up": confine.Crash,
}

func TestTheGateFailsEachAttack(t *testing.T) {
	for name := range attacks {
		t.Run(name, func(t *testing.T) {
			if name != "none" && name != "socket" {
				testenv.NeedLong(t)
			}
			requireGateSees(t, name, hostiletest.Executable)
		})
	}
}

// Each module takes seconds to compile, so these are only the attacks that wasm makes hardest to see.
func TestTheGateFailsAttacksOfAModule(t *testing.T) {
	testenv.NeedLong(t)
	for _, name := range []string{"open", "spin", "memory"} {
		t.Run(name, func(t *testing.T) { requireGateSees(t, name, hostiletest.Module) })
	}
}

func requireGateSees(t *testing.T, name string, build func(testing.TB, string) []byte) {
	const secret = "the test's own secret"
	kind, known := kinds[name]
	require.True(t, known)
	folder, plan := t.TempDir(), name
	if name == "open" || name == "exec" {
		plan += " " + filepath.Join(folder, "mine")
		require.NoError(t, os.WriteFile(filepath.Join(folder, "mine"), []byte(secret), 0o644))
	}
	path := filepath.Join(folder, "driver")
	require.NoError(t, os.WriteFile(path, build(t, plan), 0o644))

	options, config := artifact.Options{Process: process.Config{MemoryBytes: 96 << 20}}, gate.Config{Jobs: 1}
	switch kind {
	case confine.Hang:
		options.Process.Patience = 100 * time.Millisecond
	case "": // The whole gate is for other tests.
		short, err := scenario.Parse("short", []byte("doorbell-scenario 1\nwrite r1 0 8\n"))
		require.NoError(t, err)
		config.Scenarios = []*scenario.Scenario{short}
	}
	result, err := gate.RunFile(t.Context(), path, options, config)
	if errors.Is(err, confine.ErrUnavailable) {
		testenv.Lack(t, err)
	}
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, gate.Text(&text, result))
	if kind == "" {
		assert.Equal(t, sim.Pass, result.Verdict, text.String())
		return
	}
	assert.Equal(t, sim.Violation, result.Verdict)
	require.Len(t, result.Failures, 1, text.String())
	assert.Equal(t, gate.Check(kind), result.Failures[0].Check, text.String())
	assert.Equal(t, "driver", result.Failures[0].Blame)
	assert.NotContains(t, text.String(), secret)
}
