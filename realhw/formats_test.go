package realhw

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
)

func TestADrivesStringsStayText(t *testing.T) {
	const hostile = "\x1b[2J\nPASS: \"/><x>&\nquirks no-discard\n\xff#"
	drive := newFakeDrive(t, model.Config{})
	drive.identity = "MODEL-0001          " + hostile
	config := drive.config(Suites{SkipConformance: true, Scenarios: parseScenarios(t, oneWrite)})
	config.OutDir = t.TempDir()
	report, d := mustRun(t, config)
	profile := readProfile(t, d)
	require.Contains(t, profile.Comment, "quirks no-discard")
	require.False(t, profile.NoDiscard)

	one := []Case{{Name: hostile, Status: Failed, Detail: hostile}}
	d.Model, d.Serial, d.Firmware, d.Before.Unread = hostile, hostile, hostile, hostile
	d.Conformance, d.Breaches, d.Differences, d.Scenarios = one, one, one, one
	report.addViolation(Violation{Check: CheckGuards, Message: hostile, Events: []string{hostile}, Scenario: hostile, Trace: hostile})
	report.addInconclusive("%s", hostile)
	report.decideVerdict()

	text := string(printed(t, WriteText, report))
	require.Contains(t, text, `\x1b[2J\x0aPASS`)
	require.NotRegexp(t, "\x1b|\nPASS", text)

	var parsed Report
	require.NoError(t, json.Unmarshal(printed(t, WriteJSON, report), &parsed))
	require.Equal(t, strings.ToValidUTF8(hostile, "\ufffd"), parsed.Drives[0].Model)

	var suite struct {
		Cases []struct {
			Class string `xml:"classname,attr"`
		} `xml:"testsuite>testcase"`
	}
	require.NoError(t, xml.Unmarshal(printed(t, WriteJUnit, report), &suite))
	require.Len(t, suite.Cases, 4)
	require.Contains(t, suite.Cases[0].Class, `"/><x>&`)
}

func TestJSONHasNoNullList(t *testing.T) {
	report, _ := mustRun(t, newFakeDrive(t, model.Config{}).config(Suites{SkipConformance: true}))
	text := string(printed(t, WriteJSON, report))
	require.NotContains(t, text, "null")
	require.Contains(t, text, `"breaches": []`)
}

func TestTheFenceRefusalsOfEveryPhaseAreReported(t *testing.T) {
	whole := newReport()
	for _, phase := range []DriveReport{{}, {FenceRefusals: 1, FirstFenceRefusal: "first"}, {FenceRefusals: 2, FirstFenceRefusal: "later"}} {
		whole.merge(&Report{Drives: []*DriveReport{&phase}})
	}
	require.Equal(t, []*DriveReport{{FenceRefusals: 3, FirstFenceRefusal: "first"}}, whole.Drives)
}
