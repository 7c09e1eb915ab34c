package gate

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/hostiletest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/scenario"
)

func TestMain(m *testing.M) {
	process.Trampoline()
	os.Exit(m.Run())
}

func gatedFile(t *testing.T, path string, config Config) *Result {
	t.Helper()
	r, err := RunFile(t.Context(), path, artifact.Options{}, config)
	if errors.Is(err, confine.ErrUnavailable) {
		testenv.Lack(t, err)
	}
	require.NoError(t, err)
	return r
}

func fileOf(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestEveryKindOfDriverGetsTheSameResult(t *testing.T) {
	testenv.NeedLong(t)
	config := Config{Seeds: 20}
	want := gated(t, reference.New, config)
	for _, path := range []string{"../../mediator/driver/reference", fileOf(t, "driver", hostiletest.Executable(t, "none"))} {
		got := gatedFile(t, path, config)
		requirePass(t, got)
		assert.Len(t, got.Artifact.SHA256, 64)
		assert.Equal(t, want.Digest, got.Digest)
		assert.Equal(t, want.Measures, got.Measures)
	}
}

// Each costs a compilation, so of the faulty folders only those with rare triggers are built.
func TestRareBugsAreFoundInAFolder(t *testing.T) {
	testenv.NeedLong(t)
	for _, name := range []string{"lba-32-bits", "second-list-unfilled", "command-id-sticks"} {
		t.Run(name, func(t *testing.T) {
			requireBugNamed(t, name, gatedFile(t, "../../corpus/drivers/faulty/"+name, Config{Seeds: 1}))
		})
	}
}

func TestTheDriverInRustPasses(t *testing.T) {
	testenv.NeedLong(t)
	path := filepath.Join(t.TempDir(), "driver")
	said, err := exec.Command(testenv.NeedProgram(t, "rustc"), "-O", "-C", "target-feature=+crt-static", "-o", path, "../../corpus/drivers/rust/driver.rs").CombinedOutput()
	require.NoError(t, err, "%s", said)
	requirePass(t, gatedFile(t, path, Config{Seeds: 20}))
}

// Only a module is hunted with its comparisons in view, and has its heap weighed.
func TestTheDriversThatSpecializePassAsModules(t *testing.T) {
	testenv.NeedLong(t)
	for _, folder := range []string{"mediator/driver/merger", "corpus/drivers/readsfirst"} {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			requirePass(t, gatedFile(t, "../../"+folder, Config{FirstSeed: 1}))
		})
	}
	// With short transfers, buffers that grow to fit are still doing so after a million requests.
	profile, err := scenario.ReadProfile("../../corpus/evolution/drive.profile")
	require.NoError(t, err)
	requirePass(t, gatedFile(t, "../../mediator/driver/merger", Config{FirstSeed: 1, Seeds: 2, Profile: profile}))
}
