package regen

import (
	"bytes"
	"cmp"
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

func roundFolder(number int) string { return fmt.Sprintf("round-%02d", number) }

func (l *loop) newRound(number int) (*Round, error) {
	r := &Round{Number: number, Folder: l.path(roundFolder(number)), Notes: []string{}}
	return r, os.Mkdir(r.Folder, 0o777)
}

// tryPrevious is round 0. It judges the driver that was carried forward by the new blueprint, so that
// the generator's first round has feedback too. The driver stays open, to be timed beside later ones.
func (l *loop) tryPrevious(ctx context.Context) error {
	files := l.lastAccepted()
	if files == nil {
		return nil
	} else if l.FromScratch {
		return l.setPreviousAside(ctx)
	}
	r, err := l.newRound(0)
	if err != nil {
		return err
	}
	defer r.endIfUnfinished()
	l.result.Previous, l.lastRound, l.lastDriver = r, r, sourceOf(files)
	if err := files.Write(filepath.Join(r.Folder, driverFolder)); err != nil {
		return err
	}
	if l.previous, err = l.build(ctx, r, files); l.previous == nil {
		return err
	}
	if l.previousSpeed, err = l.timePrevious(ctx, l.shownWorkload); err != nil {
		return err
	}
	if err := l.noteHarmlessIncidents(ctx, r, l.previous); err != nil {
		return err
	}
	passed, err := l.judgeOnShown(ctx, r, l.previous, files)
	if passed {
		r.end(Qualified, "it passes the gate as it is")
	}
	return err
}

// setPreviousAside saves the last accepted driver where the generator is not given it, and times it if it is the one to beat.
func (l *loop) setPreviousAside(ctx context.Context) error {
	files, err := l.history.files()
	if err = cmp.Or(err, files.Write(l.path(previousFolder))); err != nil || l.Plan.Improve == "" {
		return err
	}
	entry, _ := driverEntry(l.lastAccepted())
	if l.previous, err = l.open(ctx, l.path(previousFolder, driverFolder, entry)); err != nil {
		l.previous = nil
		return fmt.Errorf("the last accepted driver: %w", err)
	}
	l.previousSpeed, err = l.timePrevious(ctx, l.shownWorkload)
	return err
}

// runRound runs the generator once and gates its driver. A failure of the generator or the driver
// is recorded in the round, and is not an error.
func (l *loop) runRound(ctx context.Context) error {
	r, err := l.newRound(len(l.result.Rounds) + 1)
	if err != nil {
		return err
	}
	l.step("%s: running the generator", r.name())
	files, err := l.generate(ctx, r)
	switch {
	case err != nil || r.Outcome != "":
	case len(l.finalists) > 0 && len(filetree.Differing(withoutScaffold(files), withoutScaffold(l.lastDriver))) == 0:
		r.end(Unchanged, "the generator changed nothing, so it has no more to offer")
	default:
		l.lastRound, l.lastDriver = r, files
		if err = l.saveCodeChange(r, files); err == nil {
			err = l.buildAndGate(ctx, r, files)
		}
	}
	r.endIfUnfinished()
	l.result.Rounds = append(l.result.Rounds, r)
	return err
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

func (l *loop) buildAndGate(ctx context.Context, r *Round, files filetree.Files) error {
	c, err := l.build(ctx, r, files)
	if c == nil {
		return err
	}
	defer c.close()
	passed, err := l.judgeOnShown(ctx, r, c, files)
	if passed && l.Plan.Improve != "" {
		r.Gain, passed = l.judgeGain(r, l.previousSpeed, NoGain)
	}
	if !passed {
		return err
	}
	r.FreshSeed = l.freshSeed()
	l.step("%s: gating it on fresh seeds", r.name())
	if passed, err := l.gateSeeds(ctx, r, c, l.gateConfig(r.FreshSeed, r.Folder), l.previousSpeed, FailedFreshSeeds); !passed {
		// These seeds are fed back now, so every later driver must pass them and others.
		l.shown = append(l.shown, r.FreshSeed)
		return err
	}
	if l.Plan.Improve != "" {
		l.qualify(r, files)
		return nil
	}
	return l.accept(r, c, files, "the driver passed the gate, and again on fresh seeds")
}

// judgeOnShown holds a driver to all that the generator knows of, and stops at the first part that it fails.
func (l *loop) judgeOnShown(ctx context.Context, r *Round, c *candidate, files filetree.Files) (passed bool, err error) {
	if passed, err := l.checkModules(ctx, r, files, filepath.Join(r.Folder, driverFolder)); !passed {
		return false, err
	}
	if passed, err := l.gateKept(ctx, r, c, l.kept(), "gate-kept.json"); !passed {
		return false, err
	}
	for _, first := range l.shown {
		l.step("%s: gating it on the seeds from %d", r.name(), first)
		if passed, err := l.gateSeeds(ctx, r, c, l.gateConfig(first, r.Folder), l.previousSpeed, FailedGate); !passed {
			return false, err
		}
	}
	// This run's counterexamples come last, since a whole gate gives more feedback than they do.
	whole := r.Gate
	if passed, err = l.gateKept(ctx, r, c, l.found, "gate-found.json"); passed {
		r.Gate = whole
		l.result.copyCounts(whole)
	}
	return passed, err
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

// gateSeeds runs a whole gate, sets the previous driver's speed beside this one's, and keeps any counterexample.
func (l *loop) gateSeeds(ctx context.Context, r *Round, c *candidate, config gate.Config, previous *gate.Speed, otherwise Outcome) (passed bool, err error) {
	if passed, err = l.gateOn(ctx, r, c, config, fmt.Sprintf("gate-%d.json", config.FirstSeed), otherwise); err != nil {
		return false, err
	}
	if r.Gate.Speed != nil && r.Number > 0 {
		r.Gate.Speed.Baseline = measuresOf(previous)
	}
	err = l.keep(r.Gate)
	return passed && err == nil, err
}

// gateOn ends the round unless the driver passes. It saves the result under the name.
func (l *loop) gateOn(ctx context.Context, r *Round, c *candidate, config gate.Config, name string, otherwise Outcome) (passed bool, err error) {
	result, err := c.gate(ctx, config)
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
	err = saveJSON(r.Folder, name, result)
	return err == nil && result.Verdict == sim.Pass, err
}

// accept saves the exact bytes that were gated, with their source.
func (l *loop) accept(r *Round, c *candidate, source filetree.Files, why string) error {
	files := filetree.Files{c.file: c.image}
	for name, content := range source {
		if name != c.file {
			files[path.Join(sourceFolder, name)] = content
		}
	}
	if r.Change != nil {
		files[diffFile] = []byte(r.Change.Diff)
	}
	folder := l.path(acceptedFolder)
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	if err := files.Write(folder); err != nil {
		return err
	}
	r.end(Passed, why)
	l.result.Accepted = &Accepted{Path: filepath.Join(folder, c.file), SHA256: hashOf(c.image), Round: r.Number, Change: r.Change, Gain: r.HeldBack}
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
