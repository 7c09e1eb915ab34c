package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/testenv"
)

func checkout(t *testing.T) string {
	testenv.NeedProgram(t, "git")
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	return root
}

// writePatch writes a patch that replaces the first occurrence of old in a file of the checkout.
func writePatch(t *testing.T, folder, name, file, old, replacement string) bug {
	text, err := os.ReadFile(filepath.Join(checkout(t), file))
	require.NoError(t, err)
	require.Contains(t, string(text), old)
	before, after := string(text), strings.Replace(string(text), old, replacement, 1)
	patch := fmt.Sprintf("A title\n\nSome prose.\n\ndiff --git a/%s b/%[1]s\n--- a/%[1]s\n+++ b/%[1]s\n@@ -1,%d +1,%d @@\n",
		file, strings.Count(before, "\n"), strings.Count(after, "\n"))
	for line := range strings.Lines(before) {
		patch += "-" + line
	}
	for line := range strings.Lines(after) {
		patch += "+" + line
	}
	path := filepath.Join(folder, name+patchExtension)
	require.NoError(t, os.WriteFile(path, []byte(patch), 0o644))
	return bugAt(path)
}

func TestEveryKeptPatchApplies(t *testing.T) {
	root := checkout(t)
	kept, err := bugsUnder(filepath.Join(root, plantedFolder))
	require.NoError(t, err)
	for _, b := range kept {
		_, err := b.apply(root)
		assert.NoError(t, err, b.name)
	}
	excuses, err := readExcuses(root)
	require.NoError(t, err)
	assert.Empty(t, auditExcuses(excuses, kept, nil))
	seeds, err := defaultSeeds(root)
	require.NoError(t, err)
	assert.Positive(t, seeds)
}

func TestAPatchChangesOnlyCopiesOfTrustedCode(t *testing.T) {
	root, folder := checkout(t), t.TempDir()
	b := writePatch(t, folder, "good", "mediator/token.go", "package mediator", "package changed")
	files, err := b.apply(root)
	require.NoError(t, err)
	path := filepath.Join(root, "mediator", "token.go")
	assert.Contains(t, string(files[path]), "package changed")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.NotContains(t, string(text), "package changed")

	_, err = b.apply(t.TempDir())
	assert.ErrorContains(t, err, "it does not apply")
	_, err = writePatch(t, folder, "simulator", "sim/sim.go", "package sim", "package changed").apply(root)
	assert.ErrorContains(t, err, "it changes sim/sim.go, which is not trusted code")
	require.NoError(t, os.WriteFile(b.path, []byte("Only prose.\n"), 0o644))
	_, err = b.apply(root)
	assert.ErrorContains(t, err, "it is no patch")
}

func TestChoosingBugs(t *testing.T) {
	kept := []bug{bugAt("round1/a.patch"), bugAt("round1/b.patch"), bugAt("round2/a.patch")}
	folder := t.TempDir()
	other := writePatch(t, folder, "c", "mediator/token.go", "", "")
	for argument, want := range map[string][]bug{
		"round1": kept[:2], "b": kept[1:2], "round2/a": kept[2:], folder: {other}, other.path: {other}, "round3": nil, t.TempDir(): nil,
	} {
		chosen, err := chooseBugs(kept, []string{argument})
		assert.Equal(t, want, chosen, argument)
		assert.Equal(t, want == nil, err != nil, argument)
	}
}

func TestTheExcusesAreHeldToTheResults(t *testing.T) {
	excuses, err := excusesFile.parse([]byte("doorbell-excuses 1\nmissed: Why.\n\tmissed\n\tmended\n\tgone\nrare: Why.\n\trare\n\tworse\n"))
	require.NoError(t, err)
	var kept []bug
	var results []result
	for name, r := range map[string]struct {
		strength trial.Strength
		failed   uint64
	}{
		"missed": {}, "worse": {}, "inconclusive": {trial.Unmet, 0}, "hangs": {trial.Crashed, 0},
		"mended": {trial.Violated, 5}, "caught": {trial.Violated, 5}, "rare": {trial.Violated, 4}, "lucky": {trial.Violated, 4},
	} {
		kept = append(kept, bug{name: name})
		results = append(results, result{Name: name, Result: trial.Result{Detection: trial.Detection{Strength: r.strength}, Tally: trial.Tally{Failed: r.failed}}})
	}
	assert.ElementsMatch(t, []string{
		excusesFile.path + ":4: mended is listed as missed, but is caught",
		excusesFile.path + ":5: gone is stale: there is no such bug",
		excusesFile.path + ":8: worse is listed as rare, but is missed",
		"inconclusive is missed, and has no excuse",
		"lucky is rare, and has no excuse",
	}, auditExcuses(excuses, kept, results))
}

func newTestPlanting(t *testing.T, campaign trial.Campaign) *planting {
	testenv.NeedLong(t)
	cache, err := openCache(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cache.file.Close()) })
	return &planting{&runner{root: checkout(t), folder: t.TempDir()}, cache, campaign}
}

func TestEachFateOfAPlantedBug(t *testing.T) {
	p, folder := newTestPlanting(t, trial.Campaign{Seeds: 200, EnoughFailures: leastFailures}), t.TempDir()
	const file, locked = "mediator/propose.go", "defer m.commitLock.Unlock()"
	var out bytes.Buffer
	results, err := p.tryAll(&out, []bug{
		writePatch(t, folder, "any-lba", "spec/nvme.spec", "lba = req.lba + req.progress", "lba = req.lba"),
		writePatch(t, folder, "harmless", file, locked, locked+" // a comment"),
		writePatch(t, folder, "bad-go", file, locked, "undefined()"),
		writePatch(t, folder, "bad-spec", "spec/nvme.spec", "operation READ", "nonsense"),
		writePatch(t, folder, "deadlock", file, locked, "m.commitLock.Lock()"),
		writePatch(t, folder, "overflow", file, locked, "m.commitLock.Unlock(); p.Propose(offered)"),
	})
	t.Log("\n", &out)
	assert.ErrorContains(t, err, "bad-go.patch: it does not compile")
	assert.ErrorContains(t, err, "the specification does not compile")
	require.Len(t, results, 4)
	for i, want := range []catch{caught, missed, crashed, crashed} {
		assert.Equal(t, want, results[i].catch(), results[i].Name)
	}
	assert.EqualValues(t, leastFailures, results[0].Failed)
	assert.EqualValues(t, 200, results[1].Runs)
	assert.Contains(t, out.String(), "it deadlocks")
	assert.Contains(t, out.String(), "3 of 4 caught: 2 by a hang or a crash")
}

func TestASharedBuildGivesTheSameRunsAsOneForEachBug(t *testing.T) {
	p, folder := newTestPlanting(t, trial.Campaign{Seeds: 200, EnoughFailures: leastFailures}), t.TempDir()
	bugs := []bug{
		writePatch(t, folder, "touching", "mediator/extent.go", "other.start) < min", "other.start)+1 < min"),
		writePatch(t, folder, "reads", "mediator/extent.go", "!(e.onlyReads && other.onlyReads)", "!e.onlyReads"),
	}
	together, err := p.tryAll(io.Discard, bugs)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(p.runner.folder, "shared", "worker"))
	require.NoDirExists(t, filepath.Join(p.runner.folder, "alone"))
	assert.NotEqual(t, together[0].Tally, together[1].Tally)
	for i := range bugs {
		alone, err := p.tryAll(io.Discard, bugs[i:i+1])
		require.NoError(t, err)
		assert.NotEqual(t, alone[0].BuildDigest, together[i].BuildDigest)
		assert.Equal(t, alone[0].Tally, together[i].Tally)
	}
}

// The digest covers every seed and its trace, so it tells if the command's defaults have moved.
func TestPlantedBugsMeetTheDefaultRun(t *testing.T) {
	seeds, err := defaultSeeds(checkout(t))
	require.NoError(t, err)
	r, err := newTestPlanting(t, trial.Campaign{Seeds: seeds}).tryRealCode()
	require.NoError(t, err)
	report, err := command(checkout(t), "go", "run", "-pgo=off", "./cmd/doorbell", "run", "--out", t.TempDir())
	require.NoError(t, err)
	assert.Contains(t, report, "digest "+r.Digest+"\n")
}
