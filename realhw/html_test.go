package realhw

import (
	"fmt"
	"html"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

var tags = regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`)

// pageText is what a browser would show, with each run of spaces as one.
func pageText(t *testing.T, report *Report) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(string(printed(t, WriteHTML, report)), " "))), " ")
}

func TestThePageHasWhatAVendorNeeds(t *testing.T) {
	drive := zeroesOneMore(t)
	drive.failNth(1, nvme.OpDatasetManagement, nvme.StatusInternal)
	report, d := mustRun(t, drive.config(Suites{}))
	report.CommandLine, d.Breaches[0].Rerun = "doorbell hw run", "doorbell "+strings.Repeat("long ", 1000)+"rerun"
	d.PowerCuts = []Cycle{{
		Flushed: Tally{Writes: 1200, Lost: 3}, InFlight: 31, Depth: 32, ReadyMilliseconds: 1500, Evidence: "a counter rose",
		Losses: Losses{TornWrite: Loss{Blocks: 2, Message: "a write was torn"}},
	}}
	text := pageText(t, report)
	command, completion := decodeEntries(t, d.Breaches[0].Evidence.Commands[1].Entries)
	for _, want := range []string{
		"violation These checks failed: conformance (blame: the device).", "doorbell hw run", report.HostKernel, report.SpecSHA256, d.Model, "serial MODEL-0001", "volatile, and enabled",
		d.Breaches[0].Detail, d.Breaches[0].Evidence.Clause.String(), d.Breaches[0].Rerun, fmt.Sprintf("% x", command[32:48]), fmt.Sprintf("% x", completion),
		d.FailedCommands[0].String(), "failed write-zeroes", "passed registers mappings", "3 of 1,200", "31 of 32", "1500 ms", "a write was torn", "a counter rose",
		inGroups(d.Identify.Controller[:64], 8), fmt.Sprintf("direct %.0f %.0f", d.Latency[0].P50, d.Latency[0].P90),
	} {
		assert.Contains(t, text, want)
	}
	assert.NotContains(t, text, "QEMU")
	for _, markAsQEMU := range []func(){func() { d.Emulated = true }, func() { d.Emulated, d.Model = false, "QEMU NVMe Ctrl" }} {
		markAsQEMU()
		assert.Regexp(t, "not a physical drive.*on QEMU's emulated controller.*nothing about hardware", pageText(t, report))
	}
}

// fillWith gives every string that a value can hold that text, and every list one item.
func fillWith(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Uint64:
		v.SetUint(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillWith(v.Elem(), text)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillWith(v.Index(0), text)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fillWith(v.Field(i), text)
			}
		}
	}
}

func TestNoTextOfAReportCanActInThePage(t *testing.T) {
	report := new(Report)
	fillWith(reflect.ValueOf(report).Elem(), "\"><script>x</script><img src=x>\x1b[2J\u202e")
	page := string(printed(t, WriteHTML, report))
	assert.Greater(t, strings.Count(page, "&lt;script&gt;"), 30)
	assert.NotRegexp(t, "<script|<img|<link|<a |url\\(|@import|\x1b|\u202e", page)
	assert.Contains(t, page, "default-src 'none'")

	assert.Contains(t, pageText(t, &Report{Drives: []*DriveReport{{}}}), "logs not read", "a report with nothing in it")
}

func TestAPlotHasAStepForEverySample(t *testing.T) {
	plots := latencyPlots([]Samples{
		{Command: "read", Microseconds: []float64{10, 100, 100, 999}}, {Command: "flush"}, {Command: "read", Mediated: true, Microseconds: []float64{100}},
	})
	require.Len(t, plots, 1)
	assert.Equal(t, "M0.0 150H0.0V112.5H160.0V75.0H160.0V37.5H319.9V0.0", plots[0].Curves[0].Path)
	assert.Equal(t, "M160.0 150H160.0V0.0", plots[0].Curves[1].Path)
	assert.Subset(t, plots[0].Ticks, []tick{{"0.0", "10µs"}, {"48.2", ""}, {"160.0", "100µs"}, {"320.0", "1ms"}})
	assert.Equal(t, "M0.0 150H0.0V0.0", latencyPlots([]Samples{{Microseconds: []float64{0}}})[0].Curves[0].Path)

	report, d := mustRun(t, newFakeDrive(t, model.Config{}).config(Suites{}))
	curves := regexp.MustCompile(`class="curve \w+" d="([^"]*)"`).FindAllStringSubmatch(string(printed(t, WriteHTML, report)), -1)
	require.Len(t, curves, 6)
	for _, curve := range curves {
		assert.Equal(t, d.Latency[0].Samples, strings.Count(curve[1], "V"))
	}
}
