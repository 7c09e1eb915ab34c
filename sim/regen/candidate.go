package regen

import (
	"context"
	"errors"
	"path"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim/gate"
)

// The file names of a driver that the generator has built itself.
const (
	moduleFile     = "driver.wasm"
	executableFile = "driver.elf"
)

// candidate is a driver that was built and has started. Tests replace its functions.
type candidate struct {
	file  string
	image []byte
	gate  func(context.Context, gate.Config) (*gate.Result, error)
	close func() error
}

func (l *loop) openArtifact(ctx context.Context, path string) (*candidate, error) {
	opened, err := artifact.Open(ctx, path, l.Artifact)
	if err != nil {
		return nil, err
	}
	c := &candidate{file: moduleFile, image: opened.Image, close: opened.Close}
	c.gate = func(ctx context.Context, config gate.Config) (*gate.Result, error) {
		return gate.RunArtifact(ctx, opened, path, config)
	}
	if opened.Kind == artifact.Executable {
		c.file = executableFile
	}
	return c, nil
}

// build uses the round's saved copy of the files, which the generator can no longer change. It
// returns nil if there is no driver.
func (l *loop) build(ctx context.Context, r *Round, files filetree.Files) (*candidate, error) {
	entry, found := driverEntry(files)
	if !found {
		r.end(NoDriver, "$DOORBELL_DRIVER has no .go file, no "+moduleFile+" and no "+executableFile)
		return nil, nil
	}
	l.step("%s: building the driver", r.name())
	c, err := l.open(ctx, filepath.Join(r.Folder, driverFolder, entry))
	if ctx.Err() != nil && err != nil || errors.Is(err, confine.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		r.end(NotBuilt, "the driver does not build, or does not start")
		r.BuildOutput = buildOutput(err, r.Folder)
		return nil, nil
	}
	return c, nil
}

func isGoFile(name string) bool { return path.Dir(name) == "." && path.Ext(name) == ".go" }

// driverEntry returns the path to open within the driver's folder: "." for a Go package, or else a
// built file.
func driverEntry(files filetree.Files) (name string, found bool) {
	for name := range files {
		if isGoFile(name) {
			return ".", true
		}
	}
	for _, name := range []string{moduleFile, executableFile} {
		if _, found := files[name]; found {
			return name, true
		}
	}
	return "", false
}
