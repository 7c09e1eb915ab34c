package simtest_test

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/simtest"
	"github.com/doorbell/doorbell/sim/trace"
)

const weakSpec = "../../corpus/specs/iommu-only.spec"

func TestGoodScenarios(t *testing.T) {
	simtest.Replay(t, "../../corpus/scenarios/lies", sim.Options{})
}

// narrow is the reference driver, but for keeping only 32 bits of an LBA.
type narrow struct{ driver.Driver }

func newNarrow() driver.Driver { return narrow{reference.New()} }

func (n narrow) Handle(event driver.Event, out driver.Sender) {
	if dispatch, ok := event.(*driver.Dispatch); ok {
		narrowed := *dispatch
		narrowed.LBA = nvme.LBA(uint32(dispatch.LBA))
		event = &narrowed
	}
	n.Driver.Handle(event, out)
}

// The tests that must fail run in a child process, with this variable naming what they get.
const subjectVariable = "SIMTEST_SUBJECT"

func subject(t testing.TB) sim.Options {
	switch name := os.Getenv(subjectVariable); name {
	case "":
		return simtest.Driver(reference.New)
	case "narrow":
		return simtest.Driver(newNarrow)
	case "own-check":
		return sim.Options{CustomChecks: []check.Custom{{Name: "own-check", New: func(*trace.Setup) func(trace.Entry) error {
			return func(trace.Entry) error { return errors.New("nothing pleases it") }
		}}}}
	case "untold-lie":
		return sim.Options{Lie: "ignore-flush", Profile: &scenario.Profile{Device: scenario.Device{NoCache: true}}}
	default:
		return simtest.Spec(t, name)
	}
}

func TestSubject(t *testing.T) { simtest.Check(t, subject(t)) }

//fuzzall:instrument ./mediator/driver/reference
func FuzzSubject(f *testing.F) { simtest.Fuzz(f, subject(f)) }

func TestSubjectsScenarios(t *testing.T) {
	simtest.Replay(t, cmp.Or(os.Getenv("SIMTEST_FOLDER"), "../../corpus/scenarios/fields"), subject(t))
}

func failureOf(t *testing.T, test string, environment ...string) string {
	t.Helper()
	child := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	child.Env = append(os.Environ(), environment...)
	output, err := child.CombinedOutput()
	require.Error(t, err, "%s", output)
	return string(output)
}

// printedScenario cuts the scenario out of a test's output, as a user would.
func printedScenario(t *testing.T, output string) *scenario.Scenario {
	t.Helper()
	match := regexp.MustCompile(`(?s)NAME\.scenario:\n(.*?)\nFAIL`).FindStringSubmatch(output)
	require.NotNil(t, match, output)
	script, err := scenario.Parse("printed", []byte(match[1]))
	require.NoError(t, err, output)
	return script
}

func TestABadDriverFailsWithAShrunkScenario(t *testing.T) {
	for _, test := range []string{"TestSubject", "FuzzSubject"} {
		output := failureOf(t, test, subjectVariable+"=narrow")
		assert.Contains(t, output, "the driver is to blame")
		script := printedScenario(t, output)
		assert.LessOrEqual(t, len(script.Steps), 2, output)

		folder := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(folder, "found.scenario"), []byte(script.String()), 0o666))
		assert.Contains(t, failureOf(t, "TestSubjectsScenarios", subjectVariable+"=narrow", "SIMTEST_FOLDER="+folder), "--- FAIL: TestSubjectsScenarios/found")
		simtest.Replay(t, folder, sim.Options{})
	}
}

func TestAUsersOwnCheckFailsItsTest(t *testing.T) {
	for _, test := range []string{"TestSubject", "FuzzSubject"} {
		assert.Contains(t, failureOf(t, test, subjectVariable+"=own-check"), "# own-check: nothing pleases it")
	}
}

func TestABadSpecFailsWithAScenarioThatCarriesIt(t *testing.T) {
	result, err := sim.Run(printedScenario(t, failureOf(t, "TestSubject", subjectVariable+"="+weakSpec)), sim.Options{})
	require.NoError(t, err)
	assert.NotNil(t, result.Broke(check.Refinement))
	assert.Contains(t, failureOf(t, "TestSubjectsScenarios", subjectVariable+"="+weakSpec), "violation: refinement")
	assert.Contains(t, failureOf(t, "TestSubject", subjectVariable+"=simtest.go"), "simtest.go:1:")
}

func TestWhatTestsNothingFails(t *testing.T) {
	folder := t.TempDir()
	assert.Contains(t, failureOf(t, "TestSubjectsScenarios", "SIMTEST_FOLDER="+folder), "holds no file")

	assert.Contains(t, failureOf(t, "TestSubject", subjectVariable+"=untold-lie"), "never had the chance to tell the lie")

	withoutTheDriver := filepath.Join(folder, "other.scenario")
	require.NoError(t, os.WriteFile(withoutTheDriver, []byte("doorbell-scenario 1\ndriver d1 elevator\ndriver d2 reference fallback\nflush r1\n"), 0o666))
	assert.Contains(t, failureOf(t, "TestSubjectsScenarios", "SIMTEST_FOLDER="+folder), "yours was not exercised")
	require.NoError(t, os.Remove(withoutTheDriver))

	idle := strings.Join([]string{"doorbell-scenario 1", "flush r1", "move r1 range-gap"}, "\n")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "idle.scenario"), []byte(idle), 0o666))
	assert.Regexp(t, "inconclusive: .*idle.scenario:3: .*never struck", failureOf(t, "TestSubjectsScenarios", "SIMTEST_FOLDER="+folder))
}
