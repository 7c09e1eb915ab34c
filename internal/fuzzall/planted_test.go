package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/internal/texttest"
)

func TestTheNarrowFormFindsPlantedBugs(t *testing.T) {
	testenv.NeedLong(t)
	for name, bug := range map[string]struct{ pattern, target, file, right, wrong, want string }{
		"a driver keeps 32 bits of an id": {
			"./sim/simtest", "FuzzSubject", "mediator/driver/reference/reference.go",
			"d.requests[i].Request == id", "uint32(d.requests[i].Request) == uint32(id)", `(?s)the driver is to blame.* id=`,
		},
		"the mediator keeps 32 bits of an id": {
			"./sim/fuzz", "FuzzSimulation", "mediator/pending.go",
			"Low: uint64(id)", "Low: uint64(uint32(id))", `(?s)the mediator is to blame.* id=`,
		},
		"the mediator refuses writes of a few lengths": {
			"./sim/fuzz", "FuzzSimulation", "mediator/submit.go",
			"case r.Blocks == 0 ||", "case r.Blocks == 0 || r.Op == driver.Write && r.Blocks%64 == 43 ||", "the mediator is to blame",
		},
	} {
		t.Run(name, func(t *testing.T) {
			target, folder := targetNamed(t, "../..", bug.pattern, bug.target), t.TempDir()
			file, program := filepath.Join(target.root, bug.file), filepath.Join(folder, "fuzzer.exe")
			require.NoError(t, target.build(t.Context(), program, overlayFlag(t, map[string]string{file: changed(t, file, bug.right, bug.wrong)})))

			// Go saves the failing input where the program runs, which must not be the checkout.
			require.NoError(t, os.CopyFS(filepath.Join(folder, "testdata"), os.DirFS("../../sim/testdata")))
			target.dir = filepath.Join(folder, "package")
			require.NoError(t, os.Mkdir(target.dir, 0o777))
			command := target.command(t.Context(), program, t.TempDir(), settings{each: time.Hour, workers: 1})
			// The later flag wins. The hardest of these bugs takes about 10,000 runs.
			command.Args = append(command.Args, "-test.fuzztime=200000x")
			output, err := command.CombinedOutput()
			o := readOutcome(string(output), err)
			t.Logf("after %d executions: %s", o.executions, o.output)
			assert.Equal(t, finding, o.verdict)
			assert.Regexp(t, bug.want, o.output)
		})
	}
}

func targetNamed(t testing.TB, root, pattern, name string) target {
	targets, err := findTargets(t.Context(), root, []string{pattern})
	require.NoError(t, err)
	for _, found := range targets {
		if found.name == name {
			return found
		}
	}
	t.Fatalf("%s has no %s", pattern, name)
	return target{}
}

// changed returns a file's text with one piece replaced.
func changed(t testing.TB, path, old, replacement string) string {
	text := texttest.ReadFile(t, path)
	require.Equal(t, 1, strings.Count(text, old), "%q in %s", old, path)
	return strings.Replace(text, old, replacement, 1)
}

// overlayFlag returns the flag that has go build as if the files at these paths held these texts.
func overlayFlag(t testing.TB, texts map[string]string) string {
	write := func(text []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, text, 0o666))
		return path
	}
	paths := map[string]string{}
	for path, text := range texts {
		paths[path] = write([]byte(text))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": paths})
	require.NoError(t, err)
	return "-overlay=" + write(overlay)
}
