// Package artifact opens a driver that is a file or a folder, and confines it. [Open] takes
// whatever `doorbell gate` takes.
//
// A WebAssembly module and a static executable are told apart by their content. A folder is a Go
// package, which is built to a module. All three are treated as hostile.
//
// Running go build in a hostile folder could copy any file of the host into an error message. So
// [Build] copies only the regular Go files (folder.go), refuses directives and imports that reach
// other files (source.go), and builds in a module of its own, with no network, none of the user's
// Go settings, and limits on time and memory (toolchain.go).
package artifact

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/regular"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
)

// Kind says what a driver was given as.
type Kind string

// The kinds. Their names are stable.
const (
	Wasm       Kind = "wasm"
	Executable Kind = "executable"
	GoPackage  Kind = "go-package"
)

// Options bound a driver and its build. The zero value has the defaults.
type Options struct {
	Wasm    wasm.Config
	Process process.Config
	// BuildTimeout bounds the build of a Go package. The default is five minutes.
	BuildTimeout time.Duration
}

// Driver is a confined program, and what it was made from.
type Driver struct {
	confine.Program
	Kind Kind
	// Image is the module or executable that runs, whatever becomes of the file.
	Image []byte
	// SHA256 is the hash of Image, in hexadecimal.
	SHA256 string
	// Wasm is what a module was opened with.
	Wasm wasm.Config
}

// Open reads or builds the driver at path, and checks that it answers.
//
// The error wraps a *[BuildError] if the source does not build, and
// [confine.ErrUnavailable] if this machine cannot build or confine the driver.
func Open(ctx context.Context, path string, options Options) (*Driver, error) {
	kind, image, err := load(ctx, path, options)
	if err != nil {
		return nil, err
	}
	var program confine.Program
	if kind == Executable {
		program, err = process.Load(image, options.Process)
	} else {
		program, err = wasm.Open(ctx, image, options.Wasm)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	sum := sha256.Sum256(image)
	return &Driver{Program: program, Kind: kind, Image: image, SHA256: hex.EncodeToString(sum[:]), Wasm: options.Wasm}, nil
}

func load(ctx context.Context, path string, options Options) (Kind, []byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		image, err := Build(ctx, path, options.BuildTimeout)
		return GoPackage, image, err
	}
	image, err := regular.Read(path, regular.MaxImageBytes)
	if err != nil {
		return "", nil, err
	}
	kind, err := kindOf(path, image)
	if err != nil {
		return "", nil, fmt.Errorf("%s is not a driver: %w", path, err)
	}
	return kind, image, nil
}

// lookalikes are files that someone might take for a driver, by their first bytes.
var lookalikes = []struct{ magic, is string }{
	{"#!", "a script, and an interpreter cannot run confined"},
	{"\xcf\xfa\xed\xfe", "a macOS executable"},
	{"\xca\xfe\xba\xbe", "a macOS executable or a Java class"},
	{"MZ", "a Windows executable"},
	{"!<arch>\n", "a library archive, as go build writes for a package that is not main"},
	{"(module", "WebAssembly text, which has to be assembled"},
	{"\x1f\x8b", "compressed"},
	{"PK\x03\x04", "a zip archive"},
	{"version https://git-lfs", "a Git LFS pointer, whose content was not fetched"},
}

func kindOf(name string, image []byte) (Kind, error) {
	const want = "give a WebAssembly module, a static Linux executable or the folder of a Go package"
	switch {
	case bytes.HasPrefix(image, []byte("\x00asm")):
		return Wasm, nil
	case bytes.HasPrefix(image, []byte("\x7fELF")):
		return Executable, nil
	case len(image) == 0:
		return "", errors.New("it is empty")
	case strings.HasSuffix(name, ".go"):
		return "", errors.New("it is Go source; give the folder that holds it")
	}
	for _, other := range lookalikes {
		if bytes.HasPrefix(image, []byte(other.magic)) {
			return "", fmt.Errorf("it is %s; %s", other.is, want)
		}
	}
	// None of it is quoted: it may be a hostile link to a secret.
	return "", errors.New("it starts as neither WebAssembly nor ELF does; " + want)
}
