package regen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim"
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

func (l *loop) path(names ...string) string {
	return filepath.Join(l.OutDir, filepath.Join(names...))
}

// runRound runs the generator once and gates its driver. A failure of the generator or the driver
// is recorded in the round, and is not an error.
func (l *loop) runRound(ctx context.Context) error {
	number := len(l.result.Rounds) + 1
	r := &Round{Number: number, Folder: l.path(fmt.Sprintf("round-%02d", number)), Notes: []string{}}
	if err := os.Mkdir(r.Folder, 0o777); err != nil {
		return err
	}
	l.step("round %d: running the generator", number)
	files, err := l.generate(ctx, r)
	if err == nil && r.Outcome == "" {
		l.lastRound, l.lastDriver = r, files
		err = l.buildAndGate(ctx, r, files)
	}
	if r.Outcome == "" {
		r.end(Unfinished, "the round was cut short")
	}
	l.result.Rounds = append(l.result.Rounds, r)
	return err
}

// buildAndGate builds from the round's saved copy of the files, which the generator can no longer
// change.
func (l *loop) buildAndGate(ctx context.Context, r *Round, files filetree.Files) error {
	entry, found := driverEntry(files)
	if !found {
		r.end(NoDriver, "$DOORBELL_DRIVER has no .go file, no "+moduleFile+" and no "+executableFile)
		return nil
	}
	l.step("round %d: building the driver", r.Number)
	c, err := l.open(ctx, filepath.Join(r.Folder, driverFolder, entry))
	if ctx.Err() != nil && err != nil || errors.Is(err, confine.ErrUnavailable) {
		return err
	} else if err != nil {
		r.end(NotBuilt, "the driver does not build, or does not start")
		r.BuildOutput = buildOutput(err, r.Folder)
		return nil
	}
	defer c.close()

	for _, first := range l.shown {
		l.step("round %d: gating it on the seeds from %d", r.Number, first)
		if passed, err := l.gateOn(ctx, r, c, first, FailedGate); !passed {
			return err
		}
	}
	r.FreshSeed = l.freshSeed()
	l.step("round %d: gating it on fresh seeds", r.Number)
	if passed, err := l.gateOn(ctx, r, c, r.FreshSeed, FailedFreshSeeds); !passed {
		// These seeds are fed back now, so every later driver must pass them and others.
		l.shown = append(l.shown, r.FreshSeed)
		return err
	}
	return l.accept(r, c, files)
}

// driverEntry returns the path to open within the driver's folder: "." for a Go package, or else a
// built file.
func driverEntry(files filetree.Files) (name string, found bool) {
	for name := range files {
		if path.Dir(name) == "." && path.Ext(name) == ".go" {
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

func (l *loop) gateOn(ctx context.Context, r *Round, c *candidate, first uint64, otherwise Outcome) (passed bool, err error) {
	result, err := c.gate(ctx, l.gateConfig(first, r.Folder))
	if err != nil || ctx.Err() != nil {
		return false, errors.Join(err, ctx.Err())
	}
	r.Gate = result
	l.result.copyCounts(result)
	switch {
	case result.Verdict == sim.Violation:
		r.end(otherwise, string(result.Failures[0].Check)+": "+result.Failures[0].Message)
	case result.Nondeterministic:
		r.end(otherwise, "the driver gave different answers to the same events")
	case result.Verdict != sim.Pass:
		r.end(Undecided, "the gate was inconclusive")
	}
	err = saveJSON(r.Folder, fmt.Sprintf("gate-%d.json", first), result)
	return err == nil && result.Verdict == sim.Pass, err
}

// accept saves the exact bytes that were gated, with their source.
func (l *loop) accept(r *Round, c *candidate, source filetree.Files) error {
	files := filetree.Files{c.file: c.image}
	for name, content := range source {
		if name != c.file {
			files[path.Join("source", name)] = content
		}
	}
	folder := l.path(acceptedFolder)
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	if err := files.Write(folder); err != nil {
		return err
	}
	r.end(Passed, "the driver passed the gate, and again on fresh seeds")
	l.result.Accepted = &Accepted{Path: filepath.Join(folder, c.file), SHA256: hashOf(c.image), Round: r.Number}
	l.result.conclude(sim.Pass, "", fmt.Sprint("a driver was accepted in round ", r.Number))
	return nil
}

func saveJSON(folder, name string, result any) error {
	var text bytes.Buffer
	if err := words.WriteJSON(&text, result); err != nil {
		return err
	}
	return filetree.Files{name: text.Bytes()}.Write(folder)
}
