package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/mutate/trial"
)

func TestEveryNameThatIsWrittenDownIsAMutant(t *testing.T) {
	all, err := loadMutants("../..")
	require.NoError(t, err)
	text, err := os.ReadFile("survivors.txt")
	require.NoError(t, err)
	list, err := parseSurvivors(text)
	require.NoError(t, err)
	assert.Empty(t, list.audit(all, nil))
	_, err = findAll(all, sample...)
	assert.NoError(t, err)

	paths, err := corpusPaths()
	require.NoError(t, err)
	for _, path := range paths {
		_, err := claimOf(all, path)
		assert.NoError(t, err)
	}
}

const someSurvivors = `doorbell-survivors 1
equivalent wrong-command=no: It changes nothing.
	mediator.same
	mediator.caught
unjudged wrong-command=no: Only a message differs.
	mediator.quiet
	mediator.gone
out-of-reach wrong-command=yes: No run gets there.
	mediator.harmful
`

func someResults() (all []*mutant, results []result) {
	for name, strength := range map[string]trial.Strength{
		"same": trial.Survived, "caught": trial.Violated, "quiet": trial.Survived, "harmful": trial.Survived, "new": trial.Survived, "panics": trial.Crashed,
	} {
		all = append(all, &mutant{name: "mediator." + name})
		results = append(results, result{Name: "mediator." + name, Result: trial.Result{Detection: trial.Detection{Strength: strength}}})
	}
	return all, append(results, result{Name: "mediator.broken", DoesNotCompile: true})
}

func TestTheListIsHeldToTheResults(t *testing.T) {
	list, err := parseSurvivors([]byte("\ufeff" + strings.ReplaceAll(someSurvivors, "\n", "\r\n")))
	require.NoError(t, err)
	all, results := someResults()
	assert.ElementsMatch(t, []string{
		survivorsFile.path + ":4: mediator.caught is stale: it is caught by ",
		survivorsFile.path + ":7: mediator.gone is stale: there is no such mutant",
		survivorsFile.path + ":9: mediator.harmful could put a wrong command on the device",
		"unlisted survivor: mediator.new",
	}, list.audit(all, results))

	counted := count(results, list, inCode("mediator."))
	assert.Equal(t, score{broken: 1, compiled: 6, equivalent: 1, byStrength: [...]int{3, 1, 0, 1}}, counted)
	assert.InDelta(t, 40, counted.caughtPercent(), 0.01, "only the equivalent and the broken are left out")
}

func TestTheReportScoresEachFamily(t *testing.T) {
	caught := trial.Result{Detection: trial.Detection{Strength: trial.Violated}}
	var out strings.Builder
	require.NoError(t, report(&out, []result{
		{Name: "mediator.F/narrow16:a/b", Result: caught}, {Name: "adapter.F/narrow32:a"}, {Name: "spec.F/swap:a;b", Result: caught},
	}, nil))
	assert.Regexp(t, `narrowed integers +2 .* 50.0%\n +swapped steps +1 .* 100.0%\n`, out.String())
}

func TestABadListIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"doorbell-survivors 2":                                            `:1: version "2" is unknown`,
		survivorsFile.format.Header() + "\n\tname":                        ":2: name comes before",
		survivorsFile.format.Header() + "\nequivalent wrong-command=no: ": ":2: expected",
		survivorsFile.format.Header() + "\nfine wrong-command=no: Why.":   ":2: expected",
		someSurvivors + "\tmediator.same":                                 ":10: mediator.same is listed twice",
	} {
		_, err := parseSurvivors([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestChangedLines(t *testing.T) {
	const diff = "--- a.go\n+++ a.go\n@@ -3 +3 @@ func f() {\n-x\n+y\n@@ -9,2 +8,0 @@\n-z\n-z\n+++ b/c.go\n@@ -0,0 +1,4 @@\n"
	assert.Equal(t, []change{{"a.go", 3, 3}, {"a.go", 8, 9}, {"b/c.go", 1, 4}}, parseDiff(diff))
}

func TestTheCacheOutlivesAnInterruptedWrite(t *testing.T) {
	folder := t.TempDir()
	const saved = `{"Name":"a","Judge":"j","Strength":3,"Seed":7}` + "\n" + `{"Name":"b","Ju`
	require.NoError(t, os.WriteFile(filepath.Join(folder, cacheName), []byte(saved), 0o644))
	for _, name := range []string{"c", "d"} {
		c, err := openCache(folder)
		require.NoError(t, err)
		assert.EqualValues(t, 7, c.results["a"].Seed)
		assert.NotContains(t, c.results, "b")
		assert.Equal(t, name == "d", c.results["c"].Name == "c")
		require.NoError(t, c.add(result{Name: name}))
		require.NoError(t, c.file.Close())
	}
}
