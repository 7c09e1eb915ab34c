package report

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/junit"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

const markup = `"]]></failure><testcase name='x'/>&amp;`

func hostileReplay() *campaign.Summary {
	const text = markup + "\nPASS: forged\x1b[2J\x00\xff"
	return &campaign.Summary{
		Verdict: sim.Violation, Runs: 2, Elapsed: time.Microsecond,
		Cases:        []campaign.Case{{File: text, Verdict: sim.Violation}, {File: "other", Verdict: sim.Inconclusive, Note: text}},
		Failures:     []campaign.Failure{{Check: check.Order, Message: text, Events: []string{text}, Stderr: text, Path: text}},
		Inconclusive: []string{text},
	}
}

func render(t *testing.T, write func(io.Writer, *campaign.Summary) error, s *campaign.Summary) string {
	var out strings.Builder
	require.NoError(t, write(&out, s))
	return out.String()
}

type junitSuite struct {
	Tests    int          `xml:"tests,attr"`
	Failures int          `xml:"failures,attr"`
	Errors   int          `xml:"errors,attr"`
	Seconds  string       `xml:"time,attr"`
	Cases    []junit.Case `xml:"testcase"`
}

func suiteOf(t *testing.T, s *campaign.Summary) junitSuite {
	var parsed struct {
		Suite junitSuite `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(render(t, JUnit, s)), &parsed))
	require.Len(t, parsed.Suite.Cases, parsed.Suite.Tests)
	return parsed.Suite
}

func TestHostileWordsStayText(t *testing.T) {
	suite := suiteOf(t, hostileReplay())
	require.Equal(t, []int{2, 1, 1}, []int{suite.Tests, suite.Failures, suite.Errors})
	require.Equal(t, "0.000", suite.Seconds)
	for _, text := range []string{suite.Cases[0].Name, suite.Cases[0].Failure.Message, suite.Cases[0].Failure.Detail, suite.Cases[1].Error.Message} {
		require.Contains(t, text, markup)
	}

	var object jsonSummary
	require.NoError(t, json.Unmarshal([]byte(render(t, JSON, hostileReplay())), &object))
	require.Contains(t, object.Violations[0].Message, markup+"\nPASS")

	for _, write := range []func(io.Writer, *campaign.Summary) error{Text, Brief} {
		text := render(t, write, hostileReplay())
		require.NotRegexp(t, "\nPASS|\x1b|\x00", text)
		require.Contains(t, text, `\x0aPASS: forged\x1b[2J\x00\xff`)
	}
}

func TestBriefIsOneScreenWhateverWasFound(t *testing.T) {
	long := strings.Repeat("::é word ", 200)
	failure := campaign.Failure{
		Check: check.Order, Blame: check.BlameDriver, Message: long, Events: slices.Repeat([]string{long}, 30),
		Stderr: strings.Repeat(long+"\n", 50) + "last words", Scenario: new(scenario.Scenario), Path: "a.scenario", Page: "a.html",
	}
	for _, failures := range []int{0, 1, 2, 100} {
		for _, reasons := range []int{0, 1, 100} {
			s := &campaign.Summary{
				Verdict: sim.Inconclusive, Runs: 1 << 40, FailedRuns: 1 << 39, InconclusiveRuns: 1 << 39, Workload: new(workload.Coverage),
				Failures: slices.Repeat([]campaign.Failure{failure}, failures), Inconclusive: slices.Repeat([]string{long}, reasons),
			}
			text := render(t, Brief, s)
			require.LessOrEqual(t, strings.Count(text, "\n"), 25, text)
			require.NotRegexp(t, `(?m).{101}|^\s*::`, text)
			require.Contains(t, text, "\nINCONCLUSIVE: ")
			require.Equal(t, failures > 0, strings.Contains(text, "| last words\n") && strings.Contains(text, "doorbell replay a.scenario\n"), text)
			if failures+reasons >= 100 {
				require.Contains(t, text, "... and more")
			}
		}
	}
}

func TestAnInconclusiveCampaignIsNotGreen(t *testing.T) {
	suite := suiteOf(t, &campaign.Summary{Verdict: sim.Inconclusive, Inconclusive: []string{"it was interrupted"}})
	require.Equal(t, []int{len(check.Names()) + 1, 0, 1}, []int{suite.Tests, suite.Failures, suite.Errors})
}

func TestAUsersOwnCheckFailsInJUnit(t *testing.T) {
	require.Equal(t, 1, suiteOf(t, &campaign.Summary{Verdict: sim.Violation, Failures: []campaign.Failure{{Check: "mine"}}}).Failures)
}

func TestAUsersOwnMoveThatWasNeverMadeIsListed(t *testing.T) {
	s := &campaign.Summary{Runs: 1, UnmadeMoves: []string{"my-move"}}
	for _, text := range []string{render(t, Brief, s), render(t, Text, s), render(t, JSON, s), pageOf(t, s, HTMLOptions{})} {
		require.Contains(t, text, "my-move")
	}
}

func TestEveryJSONKeyIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	require.NoError(t, err)
	var object map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(render(t, JSON, hostileReplay())), &object))
	for key, value := range object {
		assert.NotEqual(t, "null", string(value), key)
		assert.True(t, strings.Contains(string(manual), "`"+key+"`"), key)
	}
}

func TestShellWord(t *testing.T) {
	for path, want := range map[string]string{
		"out/a-1.scenario": "out/a-1.scenario", "-o/a": "./-o/a", "a $b c": "'a $b c'", "it's": `'it'\''s'`, "a\n'\\": `$'a\x0a\'\\'`,
	} {
		assert.Equal(t, want, words.ShellWord(path))
	}
}

func ExampleText() {
	summary := &campaign.Summary{Verdict: sim.Pass, Runs: 1, Digest: "5eed", Cases: []campaign.Case{{File: "a.scenario", Verdict: sim.Pass}}}
	summary.Coverage.Requests, summary.Coverage.Commands = 1, 1200
	_ = Text(os.Stdout, summary)
	// Output:
	// pass          a.scenario
	//
	// PASS: 1 scenario; 1 request and 1,200 commands
	// digest 5eed
}
