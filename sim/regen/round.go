package regen

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
)

func (l *loop) path(names ...string) string {
	return filepath.Join(l.OutDir, filepath.Join(names...))
}

func roundFolder(number int) string { return fmt.Sprintf("round-%02d", number) }

func (l *loop) newRound(number int) (*Round, error) {
	r := &Round{Number: number, Folder: l.path(roundFolder(number)), Notes: []string{}}
	return r, os.Mkdir(r.Folder, 0o777)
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
