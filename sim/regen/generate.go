package regen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/regen/internal/subprocess"
)

const (
	logFile     = "generator.log"
	maxLogBytes = 16 << 20
)

// generate runs the generator on a scratch copy of the blueprint, and saves and returns the driver
// that it wrote. If the generator fails, that is recorded as the round's outcome, and is not an
// error.
func (l *loop) generate(ctx context.Context, r *Round) (filetree.Files, error) {
	scratch, err := os.MkdirTemp("", "doorbell-blueprint-")
	if err != nil {
		return nil, err
	}
	defer filetree.Remove(scratch)
	if scratch, err = filepath.Abs(scratch); err != nil {
		return nil, err
	}
	// It is opened before the generator runs, which could replace the folder with a link.
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	given := l.workspace()
	if err := given.Write(scratch); err != nil {
		return nil, err
	}
	if feedback, found := given[feedbackFile]; found {
		if err := (filetree.Files{feedbackFile: feedback}).Write(r.Folder); err != nil {
			return nil, err
		}
	}
	runErr := l.runGenerator(ctx, r, scratch, given)
	// The files are saved even after an interrupt, since they may have cost money to generate.
	files, leftOut, err := filetree.Collect(root, driverFolder)
	if err != nil && r.Outcome == "" && runErr == nil {
		r.end(NoDriver, "the driver's folder was refused: "+err.Error())
	}
	l.dropOutrankingSource(r, files)
	r.note("left out of the driver, as links or other special files, or as too deep", leftOut)
	r.note("edits to the blueprint were ignored", l.edited(root))
	return files, errors.Join(runErr, files.Write(filepath.Join(r.Folder, driverFolder)), l.saveSpecProposal(root, r), l.saveModulesProposal(root, r))
}

// dropOutrankingSource is for a generator that delivers a built file, and leaves the Go files that were
// carried forward as they were. Those would count first, and the old driver would pass in the new one's name.
func (l *loop) dropOutrankingSource(r *Round, files filetree.Files) {
	carried := l.carried()
	if entry, _ := driverEntry(carried); entry != "." || files[moduleFile] == nil && files[executableFile] == nil ||
		slices.ContainsFunc(filetree.Differing(carried, files), isGoFile) {
		return
	}
	old := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !isGoFile(name) })
	for _, name := range old {
		delete(files, name)
	}
	r.note("left out, as they are unchanged and the generator delivered a built driver", old)
}

func (l *loop) runGenerator(ctx context.Context, r *Round, scratch string, given filetree.Files) error {
	log, err := os.OpenFile(filepath.Join(r.Folder, logFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()
	feedback := os.DevNull
	if _, found := given[feedbackFile]; found {
		feedback = filepath.Join(scratch, feedbackFile)
	}
	status, err := subprocess.Run(ctx, subprocess.Command{
		Line: l.Generator, Stdin: strings.NewReader(prompt(given)), Output: log, MaxOutputBytes: maxLogBytes, Timeout: l.Timeout,
		Env: []string{
			"DOORBELL_BLUEPRINT=" + scratch, "DOORBELL_DRIVER=" + filepath.Join(scratch, driverFolder),
			"DOORBELL_FEEDBACK=" + feedback, fmt.Sprint("DOORBELL_ROUND=", r.Number),
		},
	})
	const cannotExecute, notFound = 126, 127
	switch {
	case errors.Is(err, subprocess.ErrTimeout):
		r.end(GeneratorFailed, fmt.Sprint("the generator was stopped after ", l.Timeout))
	case errors.Is(err, subprocess.ErrFlood):
		r.end(GeneratorFailed, fmt.Sprintf("the generator was stopped for printing more than %d MiB", maxLogBytes>>20))
	case err != nil:
		return err
	case status < 0:
		r.end(GeneratorFailed, "the generator was ended by a signal")
	case status > 0:
		r.end(GeneratorFailed, fmt.Sprint("the generator exited with status ", status))
	}
	if r.Number == 1 && (status == cannotExecute || status == notFound) {
		return fmt.Errorf("the shell could not find or run a command of the generator's; see %s", words.ShellWord(log.Name()))
	}
	return nil
}

// edited names the blueprint's files that the generator changed, other than the driver, and those
// whose edits are proposals.
func (l *loop) edited(root *os.Root) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.blueprint)), func(name string) bool {
		return name == specFile || name == modulesFile || strings.HasPrefix(name, driverFolder+"/") || l.isIntact(root, name)
	})
}

func (l *loop) isIntact(root *os.Root, name string) bool {
	content, err := filetree.Read(root, name, int64(len(l.blueprint[name])))
	return err == nil && bytes.Equal(content, l.blueprint[name])
}
