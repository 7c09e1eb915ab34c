package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/internal/mutate/toggle"
	"github.com/doorbell/doorbell/internal/mutate/trial"
)

// maxTrialTime is for a judge that cannot keep to its own limits.
const maxTrialTime = 10 * time.Minute

// runner is a built judge, and what is known of the real code under it.
type runner struct {
	root, folder string
	// alone is set when the build holds one mutant and no switch.
	alone bool
	// fullInput is the order for a mutant that may change any run.
	fullInput trial.Input
	// affectedRuns is trial.Finding.Felt for the real code, or nil.
	affectedRuns    [][]int32
	buildStressOnce func() error
}

func newRunner(root, folder string, fullInput trial.Input) *runner {
	b := &runner{root: root, folder: folder, fullInput: fullInput}
	b.buildStressOnce = sync.OnceValue(b.buildStress)
	return b
}

func (b *runner) path(name string) string { return filepath.Join(b.folder, name) }

// build links the judge with the overlay, and returns a digest of the result.
func (b *runner) build() (digest string, err error) {
	if _, err := command(b.root, "go", "build", "-buildvcs=false", "-overlay", b.path("overlay"), "-o", b.path("worker"), "./internal/mutate/worker"); err != nil {
		return "", err
	}
	program, err := os.ReadFile(b.path("worker"))
	return fmt.Sprintf("%x", sha256.Sum256(program))[:16], err
}

// findAffectedRuns demands that the real code passes, and learns which runs each mutant might change.
func (b *runner) findAffectedRuns(mutants int) error {
	input := b.fullInput
	input.MutantCount = mutants
	outcome, err := b.runWorker(0, input)
	if err == nil && outcome.Strength != trial.Survived {
		err = fmt.Errorf("the real code does not pass: %s", outcome.Note)
	}
	b.affectedRuns = outcome.AffectedRuns
	return err
}

func (b *runner) inputFor(m *mutant) trial.Input {
	input := b.fullInput
	input.Spec = m.spec
	if m.code == nil || b.affectedRuns == nil || slices.Contains(b.affectedRuns[m.code.ID], 0) {
		return input
	}
	input.Scenarios, input.Seeds = nil, nil
	for _, run := range b.affectedRuns[m.code.ID] {
		if i, scenarios := int(run)-1, len(b.fullInput.Scenarios); i < scenarios {
			input.Scenarios = append(input.Scenarios, b.fullInput.Scenarios[i])
		} else {
			input.Seeds = append(input.Seeds, b.fullInput.Seeds[i-scenarios])
		}
	}
	return input
}

func (b *runner) try(m *mutant, input trial.Input) (trial.Result, error) {
	switch {
	case m.code == nil:
		return b.runWorker(0, input)
	case m.rule == source.Unlock:
		return b.race(m.code.ID)
	case len(input.Scenarios)+len(input.Seeds) == 0:
		return trial.Result{Detection: trial.Detection{Note: "no run reaches it with a difference"}}, nil
	}
	return b.runWorker(m.code.ID, input)
}

func (b *runner) runWorker(id int, input trial.Input) (outcome trial.Result, err error) {
	encoded, err := json.Marshal(input)
	if err != nil {
		return outcome, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxTrialTime)
	defer cancel()
	worker := exec.CommandContext(ctx, b.path("worker"))
	worker.Env = append(os.Environ(), "GOMAXPROCS=1", mutantVariable(id))
	worker.Stdin = bytes.NewReader(encoded)
	output, err := worker.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		reason, _, _ := strings.Cut(string(exit.Stderr), "\n")
		// Status 2 is the Go runtime's, for a panic or a fatal error.
		if exit.ExitCode() == 2 {
			return trial.Result{Detection: trial.Detection{Strength: trial.Crashed, Note: reason}}, nil
		}
		err = fmt.Errorf("the worker failed: %w: %s", err, reason)
	}
	if err != nil {
		return outcome, err
	}
	err = json.Unmarshal(output, &outcome)
	return outcome, err
}

func mutantVariable(id int) string { return fmt.Sprintf("%s=%d", toggle.Variable, id) }

func command(folder, name string, arguments ...string) (string, error) {
	c := exec.Command(name, arguments...)
	c.Dir = folder
	output, err := c.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w\n%s", name, arguments[0], err, exit.Stderr)
	}
	return string(output), err
}
