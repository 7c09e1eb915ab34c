package release

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

const (
	filesFile = "files.zip"
	factsFile = "facts.txt"
)

// recordings has the hash of each release's folder in testdata. None of them ever changes.
var recordings = map[string]string{
	"850eed12fd1c": "fadf6659eb20c68c47772cf294182543",
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func hashOf(t *testing.T, folder string) string {
	hash := sha256.New()
	for _, name := range []string{apiFile, factsFile, filesFile} {
		hash.Write(read(t, filepath.Join(folder, name)))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

func missing(wanted, present []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(fact string) bool { return slices.Contains(present, fact) })
}

// allowed returns the differences that testdata/allowed.txt gives a reason for.
func allowed(t *testing.T) (differences []string) {
	lines := strings.Split(string(read(t, "testdata/allowed.txt"))+"\n", "\n")
	for i, line := range lines {
		if line != "" && line[0] != '#' && line[0] != '\t' {
			require.Regexp(t, `^\t\S`, lines[i+1], "the reason for %s", line)
			differences = append(differences, line)
		}
	}
	return differences
}

func writeZip(t *testing.T, path string, fill func(*zip.Writer)) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	fill(archive)
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o666))
}

func unpack(t *testing.T, path string) (folder string) {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer archive.Close()
	folder = t.TempDir()
	require.NoError(t, os.CopyFS(folder, archive))
	return folder
}

func TestNoPromiseOfAReleaseIsBroken(t *testing.T) {
	current := subject{source: "../..", executable: filepath.Join(t.TempDir(), "doorbell")}
	output, err := exec.Command(testenv.NeedProgram(t, "go"), "build", "-o", current.executable, "../../cmd/doorbell").CombinedOutput()
	require.NoError(t, err, "%s", output)
	_, api := loadAPI(t, current.source)

	var differences []string
	require.Contains(t, recordings, Commit)
	for commit, hash := range recordings {
		folder := filepath.Join("testdata", commit)
		require.Equal(t, hash, hashOf(t, folder), "%s has changed", folder)
		promised := strings.Split(strings.TrimSpace(string(read(t, filepath.Join(folder, factsFile)))), "\n")
		promised = slices.DeleteFunc(promised, func(fact string) bool { return !runsHere(fact) })
		current.files = unpack(t, filepath.Join(folder, filesFile))
		differences = slices.Concat(differences, apiBreaks(recordedAPI(t, folder), api), missing(promised, current.facts(t)))

		// The migration of a checkpoint loses nothing.
		checkpoint := filepath.Join("made", "run.checkpoint")
		original := read(t, filepath.Join(unpack(t, filepath.Join(folder, filesFile)), checkpoint))
		kept, err := filepath.Glob(filepath.Join(current.files, checkpoint+"."+commit+"-*"))
		require.NoError(t, err)
		require.Len(t, kept, 1)
		assert.Equal(t, original, read(t, kept[0]))
	}
	for _, broken := range missing(differences, allowed(t)) {
		t.Errorf("broken: %s", broken)
	}
	assert.Empty(t, missing(allowed(t), differences), "testdata/allowed.txt has these, which do not differ")
}

func TestABreakOfTheAPIIsSeen(t *testing.T) {
	compile := func(source string) []*types.Package {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", "package p\n"+source, 0)
		require.NoError(t, err)
		p, err := new(types.Config).Check(modulePath+"/p", files, []*ast.File{file}, nil)
		require.NoError(t, err)
		return []*types.Package{p}
	}
	const function, structure = "func F() {}\n", "type T struct{ A int `json:\"a\"` }\n"
	released := compile(function + structure)
	assert.Empty(t, apiBreaks(released, compile(function+structure+"func G() {}")))
	assert.Equal(t, []string{"api ./p.F: removed"}, apiBreaks(released, compile(structure)))
	assert.Equal(t, []string{"field p.T.A has the key a"}, apiBreaks(released, compile(function+strings.ReplaceAll(structure, `"a"`, `"b"`))))
	assert.Equal(t, []string{"field p.T.A is always printed"}, apiBreaks(released, compile(function+strings.ReplaceAll(structure, `"a"`, `"a,omitzero"`))))
	assert.NotEmpty(t, apiBreaks(released, nil))
}

var (
	recordFrom   = flag.String("record", "", "record a release from the `FOLDER` that .ci/record-release has filled")
	recordCommit = flag.String("commit", "", "the `COMMIT` that is recorded")
)

func TestRecord(t *testing.T) {
	if *recordFrom == "" {
		t.Skip("it is for .ci/record-release")
	}
	folder := filepath.Join("testdata", *recordCommit)
	require.NoError(t, os.Mkdir(folder, 0o777))
	writeZip(t, filepath.Join(folder, filesFile), func(archive *zip.Writer) {
		require.NoError(t, archive.AddFS(os.DirFS(filepath.Join(*recordFrom, "files"))))
	})

	released := subject{filepath.Join(*recordFrom, "source"), filepath.Join(*recordFrom, "doorbell"), unpack(t, filepath.Join(folder, filesFile))}
	recordAPI(t, released.source, folder)
	require.NoError(t, os.WriteFile(filepath.Join(folder, factsFile), []byte(strings.Join(released.facts(t), "\n")+"\n"), 0o666))
	fmt.Printf("add to recordings: %q: %q\n", *recordCommit, hashOf(t, folder))
}
