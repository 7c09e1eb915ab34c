package realhw

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

const guardBlocks = drive.GuardBlocks

func mustRun(t *testing.T, config Config) (*Report, *DriveReport) {
	t.Helper()
	report, err := Run(t.Context(), config)
	require.NoError(t, err)
	return report, report.Drives[0]
}

func parseScenarios(t *testing.T, bodies ...string) (scripts []*scenario.Scenario) {
	for _, body := range bodies {
		script, err := scenario.Parse("test.scenario", []byte("doorbell-scenario 1\n"+body))
		require.NoError(t, err)
		scripts = append(scripts, script)
	}
	return scripts
}

const oneWrite = "write r1 0 8\nfinish r1\nexpect r1 ok\n"

func statusesOf(cases []Case) (statuses []Status) {
	for _, c := range cases {
		statuses = append(statuses, c.Status)
	}
	return statuses
}

func printed(t *testing.T, write func(io.Writer, *Report) error, report *Report) []byte {
	var out bytes.Buffer
	require.NoError(t, write(&out, report))
	return out.Bytes()
}

func corpusScenarios(t *testing.T) []*scenario.Scenario {
	scripts, err := scenario.ReadFS(corpus.FS(), "corpus")
	require.NoError(t, err)
	return scripts
}

func readTrace(t *testing.T, path string) *trace.Trace {
	saved, err := trace.Load(path, bytes.NewReader(testbuild.Read(t, path)))
	require.NoError(t, err)
	return saved
}

// replay runs the saved scenario of a violation on the model, and returns what that breaks of the same check.
func replay(t *testing.T, found Violation) *check.Violation {
	script, err := scenario.ReadFile(found.Scenario)
	require.NoError(t, err)
	again, err := sim.Run(script, sim.Options{})
	require.NoError(t, err)
	require.NotNil(t, again.Broke(found.Check))
	return again.Broke(found.Check)
}

func readProfile(t *testing.T, d *DriveReport) *scenario.Profile {
	profile, err := scenario.ReadProfile(d.Profile)
	require.NoError(t, err)
	return profile
}
