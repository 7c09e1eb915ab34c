package house

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

func TestWorkflowRecipesPassActionlint(t *testing.T) {
	actionlint := testenv.NeedProgram(t, "actionlint")
	recipes, err := filepath.Glob("../../docs/recipes/*.yml")
	require.NoError(t, err)
	require.NotEmpty(t, recipes)
	out, err := exec.Command(actionlint, recipes...).CombinedOutput()
	require.NoError(t, err, string(out))

	bad := exec.Command(actionlint, "-")
	bad.Stdin = strings.NewReader("on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: echo ${{ matrix.shard }}\n")
	out, err = bad.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), `"shard" is not defined`)
}
