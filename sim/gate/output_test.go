package gate

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim"
)

func written(t testing.TB, write func(io.Writer, *Result) error, r *Result) string {
	var out strings.Builder
	require.NoError(t, write(&out, r))
	return out.String()
}

// requireInert puts the text wherever a driver or a file name could, and reads each output as its reader would.
func requireInert(t testing.TB, hostile string) {
	r := &Result{
		Verdict: sim.Violation, Artifact: Artifact{Path: hostile}, Inconclusive: []string{hostile},
		Failures: []Failure{
			{Check: "crash", Message: hostile, Stderr: hostile, Events: []string{hostile}, FoundIn: hostile, Path: hostile},
			{Check: Build, Stderr: hostile},
		},
	}
	for _, write := range []func(io.Writer, *Result) error{Text, JSON, JUnit, Markdown} {
		for line := range strings.Lines(written(t, write, r)) {
			require.False(t, strings.HasPrefix(strings.TrimSpace(line), "::"), line)
			require.NotRegexp(t, `##(vso)?\[`, line)
			require.Equal(t, -1, strings.IndexFunc(line, func(c rune) bool { return c != '\n' && !unicode.IsGraphic(c) }), "%q", line)
		}
	}

	var stored Result
	require.NoError(t, json.Unmarshal([]byte(written(t, JSON, r)), &stored))
	require.Equal(t, string([]rune(hostile)), stored.Failures[0].Stderr)

	var suite struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	require.NoError(t, xml.Unmarshal([]byte(written(t, JUnit, r)), &suite))
	require.Equal(t, []string{r.Failures[0].String(), r.Failures[1].String()}, suite.Failures)

	fence, outside := "", ""
	for line := range strings.Lines(written(t, Markdown, r)) {
		switch bare := strings.TrimSpace(line); {
		case fence == "" && strings.HasPrefix(bare, "```"):
			fence = strings.TrimSuffix(bare, "text")
		case fence == "":
			outside += bare
		case strings.HasPrefix(bare, fence):
			fence = ""
		}
	}
	require.Equal(t, "## Doorbell gate**violation: 0 runs, 0 requests, 0 commands**### Failure 1### Failure 2### Inconclusive### What was run", outside)
}

func FuzzHostileText(f *testing.F) {
	for _, text := range []string{
		"\x1b[2J\x1b]0;title\a\u009b31m\u202e\x7f\U000e0001", "::error::no\n  ::stop-commands::x\r::add-mask::pass\u2028::y",
		"a ##[error]b ###[[ ##vso[task.complete]", "```\n````\n![x](x.png) <img src=x> @all\n~~~", "]]></failure><!-- &amp; \x00\xff\uffff",
		"::" + strings.Repeat("é", 300), strings.Repeat("line\n", 100),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { requireInert(t, text) })
}

func TestOnlyTheEndOfStderrAndTheStartOfABuildAreShown(t *testing.T) {
	output := "first\n" + strings.Repeat("middle\n", 100) + "last"
	crash, build := Failure{Check: "crash", Stderr: output}, Failure{Check: Build, Stderr: output}
	assert.Regexp(t, `^crash: \n  stderr    \| middle\n( +\| middle\n){18} +\| last\n$`, crash.String())
	assert.Regexp(t, `^build: \n  compiler  \| first\n( +\| middle\n){59}$`, build.String())
}

func TestJUnitShowsWhatWasNotRunAsNoPass(t *testing.T) {
	text := written(t, JUnit, &Result{Stages: []Stage{{"a", 2, 2, 0}, {"b", 5, 3, 1}, {"c", 1, 0, 0}}, Inconclusive: []string{"why"}})
	assert.Contains(t, text, `tests="4" failures="1" errors="1" skipped="1"`)
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/version1-" + name + ".json")
	require.NoError(t, err)
	return string(data)
}

func TestVersion1ResultsStillRead(t *testing.T) {
	pass, err := ReadResult("testdata/version1-pass.json")
	require.NoError(t, err)
	assert.NoError(t, pass.comparableWith(pass.Settings))
	assert.Equal(t, 4414*time.Microsecond, pass.Measures.P99Latency)
	assert.JSONEq(t, sample(t, "pass"), written(t, JSON, pass))

	failed, err := ReadResult("testdata/version1-violation.json")
	require.NoError(t, err)
	assert.Equal(t, uint64(1<<32), failed.Failures[0].Request.LBA)
	assert.JSONEq(t, sample(t, "violation"), written(t, JSON, failed))
}

func TestAResultReadsHoweverItWasSaved(t *testing.T) {
	clean := sample(t, "pass")
	want, err := parseResult([]byte(clean))
	require.NoError(t, err)
	for _, text := range texttest.Variants(clean) {
		got, err := parseResult([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestWhatIsNoResultIsRefused(t *testing.T) {
	for text, words := range map[string]string{
		"":                                    "not a result",
		texttest.Unmarked("{}")[0]:            texttest.NoMark,
		"{\n\n,":                              "line 3",
		`{"version": 1, "verdict": "pass"}`:   "not a result of doorbell gate",
		`{"format": "doorbell-gate"}`:         "version 0",
		strings.Repeat(" ", maxResultBytes+1): "over the limit",
		`{"format": "doorbell-gate", "version": 2, "runs": []}`: "version 2",
		`{"format": "doorbell-gate", "version": 1, "runs": []}`: "runs",
	} {
		_, err := parseResult([]byte(text))
		assert.ErrorContains(t, err, words)
	}
}

func FuzzResult(f *testing.F) {
	f.Add([]byte(sample(f, "pass")))
	f.Add([]byte(sample(f, "violation")))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseResult(data)
		if err != nil {
			return
		}
		_ = r.comparableWith(Settings{})
		for _, write := range []func(io.Writer, *Result) error{Text, JUnit, Markdown} {
			written(t, write, r)
		}
		stored := written(t, JSON, r)
		again, err := parseResult([]byte(stored))
		require.NoError(t, err)
		require.Equal(t, stored, written(t, JSON, again))
	})
}

func TestALongStackDoesNotHideWhyADriverPanicked(t *testing.T) {
	f := Failure{Check: "crash", Stderr: "noise\npanic: index out of range\n" + strings.Repeat("frame\n", 40) + "main.main()\n"}
	text := f.String()
	assert.Regexp(t, `stderr +\| panic: index out of range\n +\.\.\.\n( +\| frame\n){17} +\| main.main\(\)\n$`, text)
	assert.NotContains(t, text, "noise")
}
