package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/regular"
)

const (
	defaultBuildTimeout = 5 * time.Minute
	maxOutputBytes      = 16 << 10
)

// BuildError means that the Go source is at fault for not building, rather than the machine.
type BuildError struct {
	// Output is what the compiler said, or why the source was not given to it. It is
	// bounded, names files as they are named in the folder, and is safe for a terminal.
	Output string
}

func (e *BuildError) Error() string { return "the driver does not build:\n" + e.Output }

func buildError(format string, args ...any) *BuildError {
	output := strings.TrimSpace(fmt.Sprintf(format, args...))
	if len(output) > maxOutputBytes {
		output = output[:maxOutputBytes] + "\n(the rest is cut)"
	}
	return &BuildError{Output: strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return unicode.ReplacementChar
	}, output)}
}

const driverModule = `module driver

go ` + language + `

require ` + helperModule + ` v0.0.0

replace ` + helperModule + ` => ../helper
`

const libraryMain = `package main

import (
	library "driver"

	"` + helperModule + `/mediator/driver"
	"` + helperModule + `/mediator/driver/guest"
)

func main() { guest.Serve(func() driver.Driver { return library.New() }) }
`

// Build makes a WebAssembly module of the Go package in a folder. That is a main package
// that calls guest.Serve, or any other that has func New() driver.Driver. None of its code
// runs. With one version of Go and of Doorbell, the same source gives the same bytes.
//
// A zero timeout is five minutes. The errors are those of [Open].
func Build(ctx context.Context, folder string, timeout time.Duration) ([]byte, error) {
	found, err := readFolder(folder)
	var module []byte
	if err == nil {
		module, err = compile(ctx, found.files, cmp.Or(timeout, defaultBuildTimeout))
	}
	if failed, ok := errors.AsType[*BuildError](err); ok && len(found.leftOut) > 0 {
		err = buildError("%s\n%s", failed.Output, strings.Join(found.leftOut, "\n"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	return module, nil
}

func compile(ctx context.Context, files filetree.Files, timeout time.Duration) ([]byte, error) {
	isCommand, err := checkSource(files)
	if err != nil {
		return nil, err
	}
	target := "."
	if !isCommand {
		target, files["serve/main.go"] = "./serve", []byte(libraryMain)
	}

	work, err := os.MkdirTemp("", "doorbell-build-")
	if err != nil {
		return nil, unavailable("no room to build: %v", err)
	}
	defer os.RemoveAll(work)
	if work, err = filepath.Abs(work); err != nil {
		return nil, err
	}
	scaffold, err := Scaffold()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(filetree.Files(scaffold).Write(work), files.Write(filepath.Join(work, "driver"))); err != nil {
		return nil, unavailable("no room to build: %v", err)
	}
	tools, err := findToolchain(ctx, work)
	if err != nil {
		return nil, err
	}
	if err := tools.build(ctx, target, timeout); err != nil {
		return nil, err
	}
	module, err := regular.Read(tools.modulePath(), regular.MaxImageBytes)
	if errors.Is(err, regular.ErrTooLarge) {
		return nil, buildError("the module has more than %d MiB", regular.MaxImageBytes>>20)
	}
	return module, err
}

// unavailableError means that this machine lacks something. It wraps [confine.ErrUnavailable]
// without repeating its text.
type unavailableError string

func (l unavailableError) Error() string { return string(l) }
func (unavailableError) Unwrap() error   { return confine.ErrUnavailable }

func unavailable(format string, args ...any) error {
	return unavailableError(fmt.Sprintf(format, args...))
}
