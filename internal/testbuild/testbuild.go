// Package testbuild builds the project's own drivers for tests. Each function returns the path of a temporary file.
package testbuild

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// GoModule builds a main package to wasm.
func GoModule(t testing.TB, dir string) string {
	t.Helper()
	return goBuild(t, dir, "GOOS=wasip1", "GOARCH=wasm")
}

// GoExecutable builds a main package to a static executable.
func GoExecutable(t testing.TB, dir string) string {
	t.Helper()
	return goBuild(t, dir, "CGO_ENABLED=0")
}

// CModule builds a C file to wasm, as doorbell.h says to.
func CModule(t testing.TB, file string, flags ...string) string {
	t.Helper()
	testenv.NeedProgram(t, "wasm-ld")
	return cBuild(t, "clang", file, append(flags, "--target=wasm32", "-mbulk-memory", "-nostdlib", "-Wl,--no-entry"))
}

// CExecutable builds a C file to a static executable, as doorbell.h says to.
func CExecutable(t testing.TB, file string, flags ...string) string {
	t.Helper()
	return cBuild(t, "gcc", file, append(flags, "-static"))
}

// ChangedSample writes the C sample in a folder with one piece of text replaced, beside a copy of its header.
func ChangedSample(t testing.TB, folder, old, replacement string) string {
	t.Helper()
	dir := t.TempDir()
	before, after, found := strings.Cut(string(Read(t, filepath.Join(folder, "sample.c"))), old)
	require.True(t, found, "the sample has no %q", old)
	path := filepath.Join(dir, "changed.c")
	require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
	require.NoError(t, os.WriteFile(path, []byte(before+replacement+after), 0o666))
	return path
}

// Edited returns a copy of a folder with the hunks applied. Each is a file's name, and lines as in a unified diff.
func Edited(t testing.TB, original string, hunks []string) string {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(original)))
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
		source := string(Read(t, path))
		require.Equal(t, 1, strings.Count(source, before.String()), "the places in %s for:\n%s", name, before.String())
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(source, before.String(), after.String(), 1)), 0o600))
	}
	return folder
}

// Read returns a file's bytes.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func goBuild(t testing.TB, dir string, env ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "driver")
	command := exec.Command(testenv.NeedProgram(t, "go"), "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", out, ".")
	command.Dir = dir
	command.Env = append(command.Environ(), env...)
	run(t, command)
	return out
}

func cBuild(t testing.TB, compiler, file string, flags []string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "driver")
	run(t, exec.Command(testenv.NeedProgram(t, compiler), append(flags, "-O2", "-Wall", "-Wextra", "-Werror", "-o", out, file)...))
	return out
}

func run(t testing.TB, command *exec.Cmd) {
	t.Helper()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%v\n%s", command, output)
}
