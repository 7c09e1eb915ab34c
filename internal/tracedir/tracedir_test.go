package tracedir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/texttest"
)

// run saves traces as a run does. With no verdict it never ends.
func run(t *testing.T, dir, verdict string, traces ...string) {
	r, err := Begin(dir)
	require.NoError(t, err)
	for _, name := range traces {
		require.NoError(t, atomicfile.WriteFile(filepath.Join(dir, name), nil))
	}
	if verdict != "" {
		require.NoError(t, r.End(verdict))
	}
}

func list(t *testing.T, dir string) Listing {
	listing, err := List(dir)
	require.NoError(t, err)
	return listing
}

func TestEarlierTracesAreLeftOutWhereverTheListingStarts(t *testing.T) {
	t.Chdir(t.TempDir())
	run(t, "all/o[u]t", "violation", "traces/a.trace", "rig-512/traces/a.trace", "rig-512/traces/b.trace", "rig-4096/traces/a.trace")
	run(t, "all/o[u]t", "pass", "rig-512/traces/a.trace")
	for dir, earlier := range map[string]int{"all": 3, "all/o[u]t": 3, "all/o[u]t/rig-512/": 1, "all/o[u]t/rig-512/traces": 1} {
		assert.Equal(t, Listing{Traces: []string{"all/o[u]t/rig-512/traces/a.trace"}, Earlier: earlier}, list(t, dir), dir)
	}
	stale := list(t, "all/o[u]t/rig-4096")
	assert.Empty(t, stale.Traces)
	assert.Len(t, stale.Doubts, 1)
}

func TestATraceThatNoIndexKnowsIsListed(t *testing.T) {
	t.Chdir(t.TempDir())
	run(t, "out/inner", "pass", "traces/a.trace")
	run(t, "out", "pass", "traces/a.trace")
	require.NoError(t, os.WriteFile("out/traces/copied.TRACE", nil, 0o600))
	assert.Equal(t, Listing{Traces: []string{"out/inner/traces/a.trace", "out/traces/a.trace", "out/traces/copied.TRACE"}}, list(t, "out"))
	require.NoError(t, os.Remove("out/"+IndexName))
	assert.Len(t, list(t, "out").Traces, 3)
}

func TestWhatKeepsAFolderFromPassing(t *testing.T) {
	t.Chdir(t.TempDir())
	run(t, "killed", "pass", "traces/a.trace")
	run(t, "killed", "", "traces/b.trace")
	run(t, "failed", "violation", "traces/a.trace")
	run(t, "empty", "pass")
	run(t, "thinned", "pass", "traces/a.trace", "traces/b.trace")
	require.NoError(t, os.Remove("thinned/traces/b.trace"))
	for dir, says := range map[string]string{
		"killed": "did not finish", "failed": `ended as "violation"`, "empty": "left no trace",
		"thinned": "lacks 1 trace that the run saved, such as thinned/traces/b.trace", "thinned/traces": "lacks 1 trace",
	} {
		doubts := list(t, dir).Doubts
		require.Len(t, doubts, 1, dir)
		assert.Contains(t, doubts[0], says)
	}
	_, err := List(t.TempDir())
	assert.ErrorContains(t, err, "there is no .trace file")
}

func TestAnIndexReadsTheSameHoweverSavedAndADamagedOneIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const sample = `{"format": "doorbell-traces", "version": 1, "verdict": "pass",` + "\n" + `"saved": ["traces/a.trace"], "earlier": ["traces/b.trace"]}` + "\n"
	run(t, ".", "", "traces/a.trace", "traces/b.trace")
	for name, text := range texttest.Variants(sample) {
		require.NoError(t, os.WriteFile(IndexName, []byte(text), 0o600))
		assert.Equal(t, Listing{Traces: []string{"traces/a.trace"}, Earlier: 1}, list(t, "."), name)
	}
	for _, text := range []string{"", sample[:40], `{"format": "doorbell-traces", "version": 2}`, "{}"} {
		require.NoError(t, os.WriteFile(IndexName, []byte(text), 0o600))
		for _, dir := range []string{".", "traces"} {
			_, err := List(dir)
			assert.ErrorContains(t, err, IndexName, text)
		}
	}
}
