package campaign

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

func workloadOf(t testing.TB, requests string) *workload.Workload {
	w, err := workload.Read("w", strings.NewReader("doorbell-workload 1\n"+requests+"end\n"))
	require.NoError(t, err)
	return w
}

// campaigns come to each verdict, and between them fill every part of a summary.
func campaigns(t testing.TB) map[string]Config {
	few := sim.Shape{Requests: 6}
	panics := withHook(func(event driver.Event, _ driver.Sender) {
		if d, ok := event.(*driver.Dispatch); ok && d.Request == 2 {
			panic("no \xff UTF-8")
		}
	})
	panics.Shape = sim.Shape{Requests: 2, Honest: true, Calm: true}
	return map[string]Config{
		"pass":         {FirstSeed: 120, Seeds: 20},
		"violation":    {FirstSeed: 1, Seeds: 20, Sim: sim.Options{Spec: corpustest.Spec(t, "iommu-only"), Shape: few}},
		"inconclusive": {FirstSeed: 1, Seeds: 40, Sim: sim.Options{Shape: few, Checks: check.Options{LinearizabilityBudget: 1}}},
		"own parts":    {FirstSeed: 1, Seeds: 40, Sim: withOwnParts(t)},
		"driver":       {FirstSeed: 1, Seeds: 8, Sim: panics},
		"workload":     {FirstSeed: 2, Seeds: 4, Sim: sim.Options{Workload: workloadOf(t, strings.Repeat("write 0 1\nread 9 1\n", 520))}},
	}
}

// reported is a summary with each scenario as the text that is saved, and no time.
func reported(s *Summary) (bare Summary, scenarios []string) {
	bare, bare.Failures, bare.Elapsed = *s, slices.Clone(s.Failures), 0
	for i := range bare.Failures {
		if f := &bare.Failures[i]; f.Scenario != nil {
			scenarios, f.Scenario = append(scenarios, f.Scenario.String()), nil
		}
	}
	return bare, scenarios
}

func requireSameReport(t *testing.T, want, got *Summary) {
	t.Helper()
	wantBare, wantScenarios := reported(want)
	gotBare, gotScenarios := reported(got)
	require.Equal(t, wantScenarios, gotScenarios)
	require.Equal(t, wantBare, gotBare)
}

func reportOf(t testing.TB, p *Part) []byte {
	data, err := json.Marshal(map[string]*Part{"shard": p})
	require.NoError(t, err)
	return data
}

// runShard returns a part that has been through JSON.
func runShard(t *testing.T, config Config, index, count uint64) *Part {
	config.Shard, config.OutDir = Shard{index, count}, ""
	parts, err := parseParts("", reportOf(t, mustRun(t, config).Part))
	require.NoError(t, err)
	return parts[0]
}

func TestMergedShardsAreTheWhole(t *testing.T) {
	for name, config := range campaigns(t) {
		t.Run(name, func(t *testing.T) {
			config.OutDir = t.TempDir()
			whole := mustRun(t, config)
			if slices.Contains([]string{"pass", "violation", "inconclusive"}, name) {
				require.Equal(t, sim.Verdict(name), whole.Verdict)
			}
			require.NoError(t, os.RemoveAll(config.OutDir))

			// With the workload's four seeds, one shard has none.
			var parts []*Part
			for _, index := range []uint64{3, 5, 1, 4, 2} {
				parts = append(parts, runShard(t, config, index, 5))
			}
			merged, err := Merge(parts, MergeConfig{Sim: sim.Options{CustomChecks: config.Sim.CustomChecks}, OutDir: config.OutDir})
			require.NoError(t, err)
			requireSameReport(t, whole, merged)
			for _, f := range merged.Failures {
				require.FileExists(t, f.Path)
			}
		})
	}
}

func TestMergeRefuses(t *testing.T) {
	base := Config{FirstSeed: 1, Seeds: 2, Sim: sim.Options{Shape: sim.Shape{Requests: 1}}}
	one, two := runShard(t, base, 1, 2), runShard(t, base, 2, 2)
	refuses := func(message string, parts ...*Part) {
		t.Helper()
		summary, err := Merge(parts, MergeConfig{})
		require.ErrorContains(t, err, message)
		require.Nil(t, summary)
	}
	refuses("no shard")
	refuses("not of a shard", mustRun(t, base).Part)
	refuses("1 of 2 shards missing: 2", one)
	refuses("7 of 9 shards missing: 1,3-6,8-9", runShard(t, base, 7, 9), runShard(t, base, 2, 9))
	refuses("shard 1/2 and shard 1/2 are the same shard", one, two, one)
	refuses("shard 2/3 is not of the same split as shard 1/2", one, runShard(t, base, 2, 3))

	for message, change := range map[string]func(*Config){
		`first seed is "2", not "1"`:      func(c *Config) { c.FirstSeed++ },
		`count of seeds is "3", not "2"`:  func(c *Config) { c.Seeds++ },
		"its specification is":            func(c *Config) { c.Sim.Spec = corpustest.Spec(t, "write-only") },
		"its profile is":                  func(c *Config) { c.Sim.Profile = new(scenario.Profile) },
		`driver is "reference", not none`: func(c *Config) { c.Sim.Driver = "reference" },
		"sha256:abc":                      func(c *Config) { c.DriverSHA256 = "abc" },
		`its lie is "ignore-fua"`:         func(c *Config) { c.Sim.Lie = "ignore-fua" },
		"its workload is":                 func(c *Config) { c.Sim.Workload = workloadOf(t, "flush\n") },
		"SkipLinearizability:true":        func(c *Config) { c.Sim.Checks.SkipLinearizability = true },
	} {
		other := base
		change(&other)
		refuses(message, one, runShard(t, other, 2, 2))
	}

	refuses("ran for a duration", runShard(t, Config{Duration: time.Nanosecond}, 1, 1))
	hangs := Config{Sim: hanging(t, func() {}), FirstSeed: 41, Seeds: 2, Jobs: 1, HangAfter: time.Millisecond}
	refuses("ended after 0 of its 2 seeds: seed 41 hangs", runShard(t, hangs, 1, 1))

	// Every seed has run, but the failures have not been shrunk.
	ctx, interrupt := context.WithCancel(t.Context())
	late, runs := campaigns(t)["violation"], uint64(0)
	late.Shard, late.OnResult = Shard{1, 1}, func(uint64, *sim.Result) {
		if runs++; runs == late.Seeds {
			interrupt()
		}
	}
	summary, err := Run(ctx, late)
	require.NoError(t, err)
	refuses("ended after 20 of its 20 seeds: it was interrupted", summary.Part)
}

func TestReadPartsRefuses(t *testing.T) {
	part := runShard(t, Config{FirstSeed: 1, Seeds: 1}, 1, 1)
	good := string(reportOf(t, part))
	edited := func(edit func(*state)) string {
		s := *part.state
		edit(&s)
		return string(reportOf(t, &Part{state: &s}))
	}
	path := filepath.Join(t.TempDir(), "a.json")
	for text, message := range map[string]string{
		"":                                  "empty or cut short",
		good[:len(good)/2]:                  "empty or cut short",
		good + good[:9]:                     "empty or cut short",
		"doorbell: 5 runs so far\n" + good:  "not the standard output",
		`{"version": 1, "verdict": "pass"}`: `no key "shard"`,
		strings.Replace(good, `"requests":`, `"requests":1`, 1):     "checksum is wrong",
		strings.Replace(good, `"requests":`, `"wishes":`, 1):        `nothing is counted as "wishes"`,
		edited(func(s *state) { s.Version++ }):                      "version 2 is unknown",
		edited(func(s *state) { s.Format = checkpointFormat }):      "not a doorbell-shard",
		edited(func(s *state) { s.Count = 0 }):                      "no shard 1 of 0",
		edited(func(s *state) { s.Progress.Frontier++ }):            "not its own",
		edited(func(s *state) { s.Progress.Gaps = []uint64{0, 0} }): "not its own",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := ReadParts(path)
		require.ErrorContains(t, err, message)
		require.ErrorContains(t, err, path)
	}

	part.state.Failures = []storedFailure{{Check: "../up", Runs: 1}}
	_, err := Merge([]*Part{part}, MergeConfig{})
	require.ErrorContains(t, err, "no name for a check")
}

func TestOnlyACleanBuildOfTheCommandGoesByItsVersion(t *testing.T) {
	const ours = "github.com/doorbell/doorbell"
	for module, want := range map[debug.Module]string{
		{Path: ours, Version: "v1.2.0"}:       "v1.2.0",
		{Path: ours, Version: "v1.2.0+dirty"}: "",
		{Path: ours, Version: "(devel)"}:      "",
		{Path: "other", Version: "v1.2.0"}:    "",
	} {
		require.Equal(t, want, fixedVersion(&debug.BuildInfo{Main: module}), module)
	}
}
