package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
)

// The script is the manual's, saved as on Windows.
func TestLinuxRunsTheManualsScript(t *testing.T) {
	rigtest.NeedLong(t, "nvme", "ext4")
	testenv.NeedProgram(t, "busybox")
	t.Parallel()
	_, script, _ := strings.Cut(texttest.ReadFile(t, "../../docs/linux.md"), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	folder := t.TempDir()
	path, junit := filepath.Join(folder, "test.sh"), filepath.Join(folder, "junit.xml")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(script, "\n", "\r\n")), 0o600))

	for lie, want := range map[string]exitStatus{"": exitPass, "--lie=ignore-flush": exitViolation} {
		status, stdout, stderr := executed(append([]string{"hw", "linux", "--script", path, "--out", folder, "--json", "--junit", junit}, strings.Fields(lie)...)...)
		require.Equal(t, want, status, stdout+stderr)
		var report struct {
			Verdict         string
			Commands, Boots int
		}
		require.NoError(t, json.Unmarshal([]byte(stdout), &report))
		assert.True(t, report.Commands > 0 && report.Boots == 2 && (report.Verdict == "pass") == (want == exitPass), stdout)
		assert.Equal(t, stdout, texttest.ReadFile(t, filepath.Join(folder, "report.json")))
		assert.Contains(t, texttest.ReadFile(t, junit), `name="script"`)
	}
}
