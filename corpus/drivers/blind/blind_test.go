// Package blind holds faulty drivers that a language model wrote with no sight of the gate, as edits of the reference driver.
//
// Plain tests gate a few, and long ones add those that the gate missed at its first try. This gates them all:
//
//	go test ./corpus/drivers/blind -all -timeout 30m
package blind

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
)

var all = flag.Bool("all", false, "gate every driver")

// quick are gated in every run of the tests.
var quick = []string{"round3/expired-closing-flush"}

var (
	failsAs = regexp.MustCompile(`(?m)^Fails as: (\S+) ?(\S*)$`)
	missed  = regexp.MustCompile(`(?m)^First try: missed$`)
)

// edited returns the folder of the reference driver with the hunks applied. Each is a file's name, and lines as in a unified diff.
func edited(t *testing.T, hunks []string) string {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("../../../mediator/driver/reference")))
	for _, hunk := range hunks {
		name, lines, _ := strings.Cut(hunk, "\n")
		var before, after strings.Builder
		for line := range strings.Lines(lines) {
			if line[0] != '+' {
				before.WriteString(line[1:])
			}
			if line[0] != '-' {
				after.WriteString(line[1:])
			}
		}
		path := filepath.Join(folder, name)
		source := string(testbuild.Read(t, path))
		require.Equal(t, 1, strings.Count(source, before.String()), "the places in %s for:\n%s", name, before.String())
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(source, before.String(), after.String(), 1)), 0o600))
	}
	return folder
}

func TestTheDefaultGateFailsEach(t *testing.T) {
	rounds, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, rounds)
	for _, path := range rounds {
		round, err := txtar.ParseFile(path)
		require.NoError(t, err)
		assert.Len(t, round.Files, 15)
		for _, file := range round.Files {
			name := strings.TrimSuffix(filepath.Base(path), ".txtar") + "/" + file.Name
			t.Run(name, func(t *testing.T) {
				parts := strings.Split(string(file.Data), "@@ ")
				folder, want := edited(t, parts[1:]), failsAs.FindStringSubmatch(parts[0])
				if !*all && !slices.Contains(quick, name) && !testenv.Scale(false, missed.MatchString(parts[0])) {
					t.Skip("its edits apply; give -all to gate it")
				}
				t.Parallel()
				result, err := gate.RunFile(t.Context(), folder, artifact.Options{}, gate.Config{FirstSeed: 1})
				if errors.Is(err, confine.ErrUnavailable) {
					testenv.Lack(t, err)
				}
				require.NoError(t, err)
				require.Equal(t, sim.Violation, result.Verdict)
				failure := result.Failures[0]
				assert.Equal(t, gate.Check(want[1]), failure.Check, failure.String())
				if want[2] != "" {
					assert.Equal(t, want[2], failure.Field, failure.String())
				}
			})
		}
	}
}
