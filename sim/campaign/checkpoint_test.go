package campaign

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
)

func readCheckpoint(t *testing.T, path string) *state {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	s, err := parseState(checkpointFormat, data)
	require.NoError(t, err)
	return s
}

func TestAResumedCampaignEndsAsAnUnbrokenOne(t *testing.T) {
	for name, config := range campaigns(t) {
		t.Run(name, func(t *testing.T) {
			whole := mustRun(t, config)
			config.Checkpoint, config.Jobs = filepath.Join(t.TempDir(), "new", "checkpoint"), 2
			for range 2 {
				ctx, interrupt := context.WithCancel(t.Context())
				runs := uint64(0)
				config.OnResult = func(uint64, *sim.Result) {
					if runs++; runs == config.Seeds/4 {
						interrupt()
					}
				}
				_, err := Run(ctx, config)
				require.NoError(t, err)
				interrupt()
			}

			var kept, added uint64
			config.OnResume = func(runs uint64) { kept = runs }
			config.OnResult = func(uint64, *sim.Result) { added++ }
			config.Jobs = 3
			requireSameReport(t, whole, mustRun(t, config))
			require.GreaterOrEqual(t, kept, config.Seeds/2)
			require.Equal(t, config.Seeds, kept+added)
		})
	}
}

func TestAFailureThatCameOnlyOnceSurvivesInTheCheckpoint(t *testing.T) {
	config := campaigns(t)["driver"]
	config.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")
	mustRun(t, config)
	config.Sim.Drivers = withDriver(reference.New).Drivers
	found := mustRun(t, config).Failures[0]
	require.True(t, found.Nondeterministic)
	require.NotNil(t, found.Evidence, found.Message)
}

func TestProgressMissesExactlyWhatWasNotAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var p progress
		order := random.Perm(12)
		split := random.IntN(len(order))
		for _, place := range order[:split] {
			p.add(uint64(place))
		}
		require.True(t, p.valid())
		var missing []int
		for i := range order[split:] {
			missing = append(missing, int(p.missing(uint64(i))))
		}
		require.ElementsMatch(t, order[split:], missing)
	}
}

// sample returns a kept file of version 1, and has this build pass for the one that wrote it.
func sample(t testing.TB, name string) []byte {
	real := codeVersion
	t.Cleanup(func() { codeVersion = real })
	codeVersion = func() (string, error) { return "sample", nil }
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

// sampleConfig takes the sample's specification for the default one, which may have changed since.
func sampleConfig(t *testing.T, duration time.Duration) Config {
	s, err := parseState(checkpointFormat, sample(t, "v1.checkpoint"))
	require.NoError(t, err)
	config := Config{FirstSeed: 1, Duration: duration, Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
	id, err := config.identity()
	require.NoError(t, err)
	s.Campaign.Spec, s.Failures = id.Spec, nil
	data, err := json.Marshal(s.sealed())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(config.Checkpoint, data, 0o600))
	return config
}

func TestResumingWhenTheTimeIsUpFillsOnlyTheGaps(t *testing.T) {
	config := sampleConfig(t, time.Hour)
	var seeds []uint64
	config.Jobs, config.OnResult = 1, func(seed uint64, _ *sim.Result) { seeds = append(seeds, seed) }
	summary := mustRun(t, config)
	require.Equal(t, []uint64{2, 4}, seeds)
	require.Equal(t, uint64(5), summary.Runs)
	require.Greater(t, summary.Elapsed, time.Hour)
	require.Equal(t, progress{Frontier: 5}, readCheckpoint(t, config.Checkpoint).Progress)
}

func TestKeptSamplesStillRead(t *testing.T) {
	s, err := parseState(checkpointFormat, sample(t, "v1.checkpoint"))
	require.NoError(t, err)
	var sum totals
	require.NoError(t, sum.addState(s))
	require.Equal(t, []uint64{3, 1}, []uint64{sum.runs, sum.findings[0].runs})

	parts, err := parseParts("", sample(t, "v1.shard.json"))
	require.NoError(t, err)
	merged, err := Merge(parts, MergeConfig{})
	require.NoError(t, err)
	require.Equal(t, sim.Violation, merged.Verdict)
	require.NotNil(t, merged.Failures[0].Evidence)
}

func TestAnotherFileIsNeitherResumedNorReplaced(t *testing.T) {
	base := Config{FirstSeed: 1, Seeds: 1, Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
	require.NoError(t, os.WriteFile(base.Checkpoint, nil, 0o600)) // as mktemp leaves it
	mustRun(t, base)
	good, err := os.ReadFile(base.Checkpoint)
	require.NoError(t, err)

	otherSeeds, otherShard := base, base
	otherSeeds.Seeds, otherShard.Shard = 2, Shard{1, 2}
	for _, c := range []struct {
		config        Config
		text, message string
	}{
		{otherSeeds, string(good), `its count of seeds is "1", not "2"`},
		{otherShard, string(good), "its shard is 1/1, not 1/2"},
		{base, string(good[:len(good)/2]), "not a whole doorbell-checkpoint"},
		{base, "some notes\n", "not a whole doorbell-checkpoint"},
		{base, "{}", "not a doorbell-checkpoint"},
	} {
		require.NoError(t, os.WriteFile(base.Checkpoint, []byte(c.text), 0o600))
		_, err := Run(t.Context(), c.config)
		require.ErrorContains(t, err, c.message)
		after, err := os.ReadFile(base.Checkpoint)
		require.NoError(t, err)
		require.Equal(t, c.text, string(after))
	}
}

func TestACheckpointThatCannotBeWrittenLosesNoResult(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "folder")
	config := Config{FirstSeed: 1, Seeds: 1, Checkpoint: filepath.Join(folder, "checkpoint")}
	config.OnResult = func(uint64, *sim.Result) {
		// A save under way may make the folder again.
		for os.RemoveAll(folder) != nil || os.WriteFile(folder, nil, 0o600) != nil {
		}
	}
	summary, err := Run(t.Context(), config)
	require.ErrorContains(t, err, "writing "+config.Checkpoint)
	require.Equal(t, sim.Pass, summary.Verdict)

	summary, err = Run(t.Context(), config)
	require.ErrorContains(t, err, config.Checkpoint)
	require.Nil(t, summary, "it is refused before the work")
}

// FuzzState mends the checksum, so as to reach what lies behind it.
func FuzzState(f *testing.F) {
	f.Add(sample(f, "v1.shard.json"))
	f.Add([]byte(`{"shard":` + string(sample(f, "v1.checkpoint")) + "}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseParts("", data)
		var report struct{ Shard *state }
		if json.Unmarshal(data, &report) != nil || report.Shard == nil {
			return
		}
		report.Shard.Format = shardFormat
		parts, err := parseParts("", reportOf(t, &Part{state: report.Shard}))
		if err != nil {
			return
		}
		if summary, err := Merge(parts, MergeConfig{}); err == nil {
			require.Equal(t, report.Shard.Campaign.Seeds, summary.Runs)
		}
	})
}

func TestTwoCampaignsCannotShareACheckpoint(t *testing.T) {
	folder := t.TempDir()
	path, link := filepath.Join(folder, "checkpoint"), filepath.Join(folder, "link")
	require.NoError(t, os.Symlink("checkpoint", link))
	var second error
	mustRun(t, Config{Seeds: 1, Checkpoint: path, OnResult: func(uint64, *sim.Result) {
		_, second = Run(t.Context(), Config{Seeds: 1, Checkpoint: link})
	}})
	require.ErrorContains(t, second, "in use by another campaign")

	mustRun(t, Config{Seeds: 1, Checkpoint: link})
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Len(t, left, 2)
}
