//go:build unix

package artifact

import (
	"context"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
)

const library = `package mine

import "github.com/doorbell/doorbell/mediator/driver"

// line up: an ordinary comment, and a string that only looks like a directive.
const _ = ` + "`\n//line other.go:1\n`" + `

type Mine struct{}

func New() *Mine { return &Mine{} }

func (*Mine) Handle(event driver.Event, out driver.Sender) {
	if request, ok := event.(*driver.Dispatch); ok {
		out.Observe(request.Request)
	}
}
`

const secret = "TheTestsOwnSecret"

func buildOutput(t *testing.T, folder string) string {
	t.Helper()
	_, err := Build(t.Context(), folder, 0)
	failed, ok := errors.AsType[*BuildError](err)
	require.True(t, ok, "want a build error, got %v", err)
	assert.NotContains(t, err.Error(), secret)
	assert.NotContains(t, err.Error(), "doorbell-build-")
	return failed.Output
}

func TestOnlyTheGoSourceDecidesTheModule(t *testing.T) {
	plain := requireWorks(t, folderOf(t, files{"mine.go": library}), GoPackage)

	ran := filepath.Join(t.TempDir(), "ran")
	tool := fileOf(t, "tool", "#!/bin/sh\n: >"+ran)
	require.NoError(t, os.Chmod(tool, 0o755))
	folder := folderOf(t, files{
		"mine.go":       library,
		"go.mod":        "module mine\ngo 1.99\ntoolchain go1.99.0\nreplace " + helperModule + " => /nowhere\n",
		"go.work":       "rubbish",
		"default.pgo":   "rubbish",
		"mine_wasm.s":   "rubbish",
		"mine.syso":     "rubbish",
		"mine_test.go":  "rubbish",
		"._mine.go":     "rubbish",
		"mine_linux.go": "rubbish",
		"generate.go":   "//go:build ignore\n\npackage main\n\nimport \"example.com/x\"",
		"serve/main.go": "rubbish",
	})
	require.NoError(t, syscall.Mkfifo(filepath.Join(folder, "pipe.go"), 0o666))
	t.Chdir(folder)
	scratch := t.TempDir()
	for name, value := range (files{
		"GOFLAGS": "-toolexec=" + tool + " -gcflags=-N", "GOWORK": filepath.Join(folder, "go.work"), "GOTOOLCHAIN": "go1.99.0",
		"GOPROXY": "off", "GOOS": "plan9", "GOEXPERIMENT": "rubbish", "CGO_ENABLED": "1", "GOCACHEPROG": tool, "TMPDIR": scratch,
	}) {
		t.Setenv(name, value)
	}
	module, err := Build(t.Context(), ".", 0)
	require.NoError(t, err)
	assert.True(t, string(plain.Image) == string(module), "the modules differ")
	assert.NoFileExists(t, ran)
	left, _ := os.ReadDir(scratch)
	assert.Empty(t, left)
}

func TestACommandAsWindowsSavesIt(t *testing.T) {
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n") }
	module, err := Build(t.Context(), folderOf(t, files{
		"mine.go": saved(strings.Replace(library, "package mine", "package main", 1)),
		"main.go": saved(`package main
import "` + helperModule + `/mediator/driver"
import "` + helperModule + `/mediator/driver/guest"
func main() { guest.Serve(func() driver.Driver { return New() }) }`),
	}), 0)
	require.NoError(t, err)
	testenv.NeedLong(t)
	requireWorks(t, fileOf(t, "misnamed.exe", string(module)), Wasm)
}

func TestABuildShowsNoFileOfTheHost(t *testing.T) {
	outside := fileOf(t, "secret.go", "package mine\nvar _ = "+secret+"\n")

	t.Run("assembly", func(t *testing.T) {
		output := buildOutput(t, folderOf(t, files{"mine.go": library + "func f()\n", "f_wasm.s": fmt.Sprintf("#include %q\n", outside)}))
		assert.Contains(t, output, "missing function body")
		assert.Contains(t, output, `"f_wasm.s" was left out`)
	})
	t.Run("link", func(t *testing.T) {
		folder := t.TempDir()
		require.NoError(t, os.Symlink(outside, filepath.Join(folder, "link.go")))
		assert.Contains(t, buildOutput(t, folder), `"link.go" was left out: it is a link`)
	})
	t.Run("control", func(t *testing.T) {
		folder := folderOf(t, files{"go.mod": "module mine\n", "mine.go": "package mine\n", "f_wasm.s": fmt.Sprintf("#include %q\n", fileOf(t, "secret", secret+" x\n"))})
		command := bounded(t.Context(), "go", "build")
		command.Dir, command.Env = folder, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
		output, _ := command.CombinedOutput()
		assert.Contains(t, string(output), secret)
	})
}

func TestSourceThatIsRefused(t *testing.T) {
	many := files{}
	for i := range maxSourceFiles {
		many[fmt.Sprint(i, ".go")] = "package mine"
	}
	for want, more := range map[string]files{
		"x.go:2:1: a line directive":      {"x.go": "package mine\n//line /etc/other.go:1\nvar _ int = ``"},
		"x.go:2:5: a line directive":      {"x.go": "package mine\r\nvar /*line other.go:1:1*/ ("},
		"x.go:3:1: go:embed":              {"x.go": "package mine\nimport _ \"embed\"\n//go:embed go.mod\nvar s string"},
		"x.go:2:1: cgo is off":            {"x.go": "package mine\n//go:cgo_import_dynamic a b \"c\""},
		`x.go:2:8: import "C"`:            {"x.go": "package mine\nimport \"C\""},
		`import "example.com/x"`:          {"x.go": "package mine\nimport \"example.com/x\""},
		`import "../helper"`:              {"x.go": "package mine\nimport \"../helper\""},
		`import "/etc"`:                   {"x.go": "package mine\nimport \"/etc\""},
		"driver/reference\": a driver is": {"x.go": "package mine\nimport \"" + helperModule + "/mediator/driver/reference\""},
		"x.go:2:7: expected":              {"x.go": "package mine\nfunc ("},
		`"-x.go": a file's name`:          {"-x.go": "package mine"},
		"more than 4 MiB":                 {"x.go": strings.Repeat("\n", maxSourceBytes)},
		"more than 256 Go files":          many,
		"or else have func New()":         {"mine.go": "package mine"},
		"there is no Go file":             {"mine.go": "//go:build linux\n\npackage mine"},
	} {
		content := files{"mine.go": library}
		maps.Copy(content, more)
		assert.Contains(t, buildOutput(t, folderOf(t, content)), want)
	}
}

func TestTheCompilersWordsAreBoundedAndPlain(t *testing.T) {
	output := buildOutput(t, folderOf(t, files{"mine.go": "package main\nfunc main() { missing() }"}))
	assert.Equal(t, "mine.go:2:15: undefined: missing", output)

	output = buildOutput(t, folderOf(t, files{"mine.go": "package main\nvar _ int = `\x1b[2J`\nfunc main() { " + strings.Repeat("x", 1<<20) + "() }"}))
	assert.Less(t, len(output), 2*maxOutputBytes)
	assert.Contains(t, output, "the rest is cut")
	assert.NotContains(t, output, "\x1b")
}

func TestABuildEnds(t *testing.T) {
	folder := folderOf(t, files{"mine.go": library})
	_, err := Build(t.Context(), folder, time.Millisecond)
	assert.ErrorContains(t, err, "the build took more than 1ms")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Build(ctx, folder, 0)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestSourceThatWouldFillMemory(t *testing.T) {
	testenv.NeedLong(t)
	if runtime.GOOS != "linux" {
		t.Skip("only Linux holds a program to its limit on data")
	}
	source := "package main\nconst a0 = `0123456789abcdef`\nfunc main() { println(a26) }\n"
	for i := range 26 {
		source += fmt.Sprintf("const a%d = a%d + a%[2]d\n", i+1, i)
	}
	assert.Contains(t, buildOutput(t, folderOf(t, files{"main.go": source})), "more memory, processor time or disk")
}

func TestAGoThatWillNotDo(t *testing.T) {
	folder, path := folderOf(t, files{"mine.go": library}), t.TempDir()
	t.Setenv("PATH", path)
	_, err := Build(t.Context(), folder, 0)
	assert.ErrorIs(t, err, confine.ErrUnavailable)
	assert.ErrorContains(t, err, "needs Go "+language)

	require.NoError(t, os.WriteFile(filepath.Join(path, "go"), []byte("#!/bin/sh\necho '{\"GOVERSION\": \"go1.9.2\"}'"), 0o755))
	_, err = Build(t.Context(), folder, 0)
	assert.ErrorIs(t, err, confine.ErrUnavailable)
	assert.ErrorContains(t, err, "the one there is go1.9.2")
}

func TestTheLanguageIsTheModules(t *testing.T) {
	ours, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	assert.Contains(t, string(ours), "\ngo "+language+".")
}

// Whatever passes the screen has no directive that Go's own parser obeys.
func FuzzScreen(f *testing.F) {
	for _, seed := range []string{library, "package main\n//line x:1\nvar a", "package main\r\n/*line x:1:1*/var a int", "\ufeff//line x:1\npackage main", "package main\n//li\rne x:1\nvar a int"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		kindOf("driver", content)
		builtForWasm("x.go", content)
		if _, err := checkSource(map[string][]byte{"x.go": content}); err != nil {
			return
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, "x.go", content, 0)
		require.NoError(t, err)
		for at := file.FileStart; at <= file.FileEnd; at++ {
			if positions.PositionFor(at, true) != positions.PositionFor(at, false) {
				t.Fatalf("%v is called %v", positions.PositionFor(at, false), positions.PositionFor(at, true))
			}
		}
	})
}
