package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/testenv"
)

func TestGateScript(t *testing.T) {
	buildCache, err := exec.Command(testenv.NeedProgram(t, "go"), "env", "GOCACHE").Output()
	require.NoError(t, err)
	drivers, err := filepath.Abs("../../corpus/drivers")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/gate",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GOCACHE", strings.TrimSpace(string(buildCache)))
			env.Setenv("XDG_CACHE_HOME", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("DRIVERS", drivers)
			return os.CopyFS(filepath.Join(env.WorkDir, "corpus"), corpus.FS())
		},
		Condition: func(string) (isLong bool, err error) { return testenv.Scale(false, true), nil },
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "junit": scriptJUnit},
	})
}
