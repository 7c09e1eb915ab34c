// Package hostiletest builds the hostile sample driver for tests.
package hostiletest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// PrebuiltVariable names the file of [Blank], for a test that runs where there is no Go.
const PrebuiltVariable = "DOORBELL_TEST_HOSTILE"

// blank is a placeholder for the plan. Overwriting it in the built file is far quicker than
// linking again.
var blank = strings.Repeat("plan", 100)

var (
	executable = sync.OnceValues(func() ([]byte, error) {
		if path := os.Getenv(PrebuiltVariable); path != "" {
			return os.ReadFile(path)
		}
		return build()
	})
	module = sync.OnceValues(func() ([]byte, error) { return build("GOOS=wasip1", "GOARCH=wasm") })
)

func build(target ...string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "hostile")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "hostile")
	command := exec.Command("go", "build", "-ldflags=-s -X main.plan="+blank, "-o", path, "github.com/doorbell/doorbell/corpus/drivers/hostile")
	command.Env = append(append(os.Environ(), "CGO_ENABLED=0"), target...)
	if output, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(path)
}

// Blank returns the executable with no plan in it yet.
func Blank(t testing.TB) []byte { return Executable(t, blank) }

// Executable returns the driver with a plan, such as "open /some/file".
func Executable(t testing.TB, plan string) []byte { return withPlan(t, executable, plan) }

// Module is like [Executable], for WebAssembly.
func Module(t testing.TB, plan string) []byte { return withPlan(t, module, plan) }

func withPlan(t testing.TB, built func() ([]byte, error), plan string) []byte {
	t.Helper()
	image, err := built()
	require.NoError(t, err)
	if len(plan) > len(blank) || !bytes.Contains(image, []byte(blank)) {
		t.Fatalf("there is no room for the plan %q", plan)
	}
	return bytes.ReplaceAll(image, []byte(blank), fmt.Appendf(nil, "%-*s", len(blank), plan))
}
