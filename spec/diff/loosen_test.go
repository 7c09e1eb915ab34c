package diff_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/mutate/loosen"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

func TestEveryLoosenedClauseIsNamed(t *testing.T) {
	all := loosen.All(spec.NVMe().Source())
	require.Greater(t, len(all), 150)
	for i := 0; i < len(all); i += testenv.Scale(11, 1) {
		loosened := all[i]
		looser := compile(t, loosened.Text)
		forward, back := diff.Compare(spec.NVMe(), looser), diff.Compare(looser, spec.NVMe())
		assert.Equal(t, diff.Loosens, forward.Relation, "%s\n%s", loosened.Name, forward)
		assert.Equal(t, diff.Tightens, back.Relation, "%s\n%s", loosened.Name, back)
		assert.Len(t, back.Changes, len(forward.Changes), loosened.Name)

		// A name is nvme.OPERATION/rule:subject.
		place, rest, _ := strings.Cut(strings.TrimPrefix(loosened.Name, loosen.Prefix), "/")
		for _, change := range forward.Changes {
			assert.NotNil(t, change.Witness, loosened.Name)
			assert.True(t, place == "status" || strings.TrimSuffix(place, ".2") == change.Operation, "%s\n%s", loosened.Name, forward)
		}
		if rule, field, _ := strings.Cut(rest, ":"); (rule == "any" || rule == "unzero") && field != "op" && assert.Len(t, forward.Changes, 1, "%s\n%s", loosened.Name, forward) {
			assert.Equal(t, strings.TrimSuffix(field, "-when"), forward.Changes[0].Field, loosened.Name)
		}
	}
}

func compile(t testing.TB, source string) *spec.Spec {
	t.Helper()
	s, err := spec.Compile("test.spec", []byte(source))
	require.NoError(t, err, source)
	return s
}
