package artifact

import (
	"bytes"
	"errors"
	"fmt"
	"go/build"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
)

const (
	maxEntries     = 10_000
	maxSourceFiles = 256
	maxSourceBytes = 4 << 20
)

// plainName matches file names that no tool can take for a flag, a pattern or a second line.
var plainName = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM_.+ ()-]*$`)

// otherLanguages are the endings of files that go build would take in, and we do not.
var otherLanguages = []string{".s", ".S", ".sx", ".syso", ".c", ".cc", ".cpp", ".h"}

// source is what we take from a driver's folder.
type source struct {
	files map[string][]byte
	// leftOut names what the author may have expected to be built, with the reason.
	leftOut []string
}

// readFolder takes the regular Go files that a build for WebAssembly would use.
func readFolder(folder string) (source, error) {
	found := source{files: map[string][]byte{}}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return found, err
	}
	defer root.Close()
	entries, err := filetree.List(root, ".", maxEntries)
	if errors.Is(err, filetree.ErrTooLarge) {
		return found, buildError("the folder has more than %d entries", maxEntries)
	} else if err != nil {
		return found, err
	}
	roomBytes := int64(maxSourceBytes)
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains(otherLanguages, filepath.Ext(name)) {
			found.leaveOut(name, "only Go is built")
		}
		if filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || name[0] == '.' || name[0] == '_' {
			continue
		}
		switch {
		case !entry.Type().IsRegular():
			found.leaveOut(name, "it is a link, or otherwise no regular file")
			continue
		case !plainName.MatchString(name):
			return found, buildError("%q: a file's name may have only letters, digits, spaces and _.+()-", name)
		}
		content, err := filetree.Read(root, name, roomBytes)
		switch {
		case errors.Is(err, filetree.ErrTooLarge):
			return found, buildError("%s: the Go files have more than %d MiB", name, maxSourceBytes>>20)
		case err != nil:
			return found, err
		case len(found.files) == maxSourceFiles:
			return found, buildError("there are more than %d Go files", maxSourceFiles)
		}
		roomBytes -= int64(len(content))
		if builtForWasm(name, content) {
			found.files[name] = content
		} else {
			found.leaveOut(name, "its name or its build constraint excludes wasip1/wasm")
		}
	}
	if len(found.files) == 0 {
		return found, buildError("there is no Go file to build")
	}
	return found, nil
}

func (s *source) leaveOut(name, reason string) {
	s.leftOut = append(s.leftOut, fmt.Sprintf("%q was left out: %s", name, reason))
}

// builtForWasm reports whether a file's name and build constraint select it for wasip1. A
// malformed constraint counts as yes, so that the compiler reports it.
func builtForWasm(name string, content []byte) bool {
	target := build.Context{
		GOOS: "wasip1", GOARCH: "wasm", Compiler: "gc",
		ReleaseTags: build.Default.ReleaseTags,
		OpenFile:    func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
	}
	matches, err := target.MatchFile(".", name)
	return matches || err != nil
}
