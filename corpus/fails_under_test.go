package corpus_test

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/mutate/loosen"
	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/spec"
)

var failsUnderLine = regexp.MustCompile(`(?m)^# fails-under: (\S+)\r?$`)

// Those that name a mutant of Go code need a build: go run ./internal/mutate --corpus.
func TestEveryScenarioNamesWhatItFailsUnder(t *testing.T) {
	loosened := map[string]string{}
	for _, s := range loosen.All(spec.NVMe().Source()) {
		loosened[s.Name] = s.Text
	}
	verified := 0
	for _, script := range scenarios(t) {
		path := strings.TrimPrefix(filepath.ToSlash(script.File), "corpus/")
		claims := failsUnderLine.FindAllStringSubmatch(texttest.ReadFile(t, path), -1)
		require.Len(t, claims, 1, "%s needs one line `# fails-under: NAME`", script.File)
		name := claims[0][1]
		weakened := loosened[name]
		if text, err := fs.ReadFile(corpus.FS(), name); err == nil {
			weakened = string(text)
		}
		if weakened == "" {
			continue
		}
		result, err := trial.Run(trial.Input{Scenarios: []string{path}, Spec: weakened}, func(trial.Result, bool) {})
		require.NoError(t, err)
		assert.NotEqual(t, trial.Survived, result.Strength, "%s passes under %s", path, name)
		verified++
	}
	assert.NotZero(t, verified)
}
