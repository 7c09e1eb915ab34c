package main

import (
	"bytes"
	"cmp"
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
	"time"

	"github.com/doorbell/doorbell/internal/mutate/source"
	"github.com/doorbell/doorbell/internal/mutate/toggle"
	"github.com/doorbell/doorbell/internal/mutate/trial"
)

const (
	// maxTrialTime ends a worker that fails to enforce its own limits.
	maxTrialTime = 10 * time.Minute
	// A run hangs if it takes hangFactor times the processor time of the real code's longest. Until
	// that is measured, the limit is firstRunLimit.
	hangFactor    = 10
	firstRunLimit = 30 * time.Second
	// A planted bug gets longer than a mutant, since the default run would wait for one that is only slow.
	leastMutantRunLimit  = time.Second
	leastPlantedRunLimit = 10 * time.Second
)

// leanBuild leaves out what only a debugger needs. With -trimpath, the program does not depend on
// where the overlay's files lie.
var leanBuild = []string{"build", "-buildvcs=false", "-trimpath", "-pgo=off", "-gcflags=" + module + "/...=-dwarf=false", "-ldflags=-s -w"}

// runner builds the worker program, and runs mutants in it.
type runner struct {
	root, folder string
	// alone is set when the build holds one mutant and no switch.
	alone bool
	// fullInput has every scenario and seed, for a mutant that may change any run.
	fullInput trial.Input
	// affectedRuns is trial.Result.AffectedRuns from the real code.
	affectedRuns    [][]int32
	buildStressOnce func() error
	// runLimit is zero until the real code has passed.
	runLimit time.Duration
}

func (r *runner) path(name string) string { return filepath.Join(r.folder, name) }

// build links the worker with the overlay, and returns a digest of the program.
func (r *runner) build() (digest string, err error) {
	arguments := slices.Concat(leanBuild, []string{"-overlay", r.path("overlay"), "-o", r.path("worker"), "./internal/mutate/worker"})
	if _, err := command(r.root, "go", arguments...); err != nil {
		return "", err
	}
	program, err := os.ReadFile(r.path("worker"))
	return fmt.Sprintf("%x", sha256.Sum256(program))[:16], err
}

// findAffectedRuns checks that the real code passes, and records which runs each mutant might
// change.
func (r *runner) findAffectedRuns(mutants int) error {
	input := r.fullInput
	input.MutantCount = mutants
	outcome, err := r.runWorker(0, input)
	if err != nil {
		return err
	}
	r.affectedRuns = outcome.AffectedRuns
	return r.calibrate(outcome, leastMutantRunLimit)
}

// calibrate takes the outcome of the real code. If that is no pass, every mutant would seem to be caught.
func (r *runner) calibrate(outcome trial.Result, leastRunLimit time.Duration) error {
	if outcome.Strength != trial.Survived {
		return fmt.Errorf("the real code does not pass: %s", outcome.Note)
	}
	r.runLimit = max(hangFactor*outcome.LongestRun, leastRunLimit)
	return nil
}

func (r *runner) inputFor(m *mutant) trial.Input {
	input := r.fullInput
	input.Spec = m.spec
	if m.code == nil || slices.Contains(r.affectedRuns[m.code.ID], 0) {
		return input
	}
	input.Scenarios, input.Seeds = nil, nil
	for _, run := range r.affectedRuns[m.code.ID] {
		if i, scenarios := int(run)-1, len(r.fullInput.Scenarios); i < scenarios {
			input.Scenarios = append(input.Scenarios, r.fullInput.Scenarios[i])
		} else {
			input.Seeds = append(input.Seeds, r.fullInput.Seeds[i-scenarios])
		}
	}
	return input
}

func (r *runner) try(m *mutant, input trial.Input) (trial.Result, error) {
	switch {
	case m.code == nil:
		return r.runWorker(0, input)
	case m.rule == source.Unlock:
		return r.race(m.code.ID)
	case len(input.Scenarios)+len(input.Seeds) == 0:
		return trial.Result{Detection: trial.Detection{Note: "no run reaches it with a difference"}}, nil
	}
	return r.runWorker(m.code.ID, input)
}

func (r *runner) runWorker(id int, input trial.Input) (outcome trial.Result, err error) {
	input.RunLimit = cmp.Or(r.runLimit, firstRunLimit)
	encoded, err := json.Marshal(input)
	if err != nil {
		return outcome, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxTrialTime)
	defer cancel()
	worker := exec.CommandContext(ctx, r.path("worker"))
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
	// A build then spends less of its time collecting garbage.
	c.Dir, c.Env = folder, append(os.Environ(), "GOGC=400")
	output, err := c.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", name, err, bytes.TrimSpace(exit.Stderr))
	}
	return string(output), err
}
