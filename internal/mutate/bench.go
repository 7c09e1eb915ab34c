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

// bench is a built judge, and what is known of the real code under it.
type bench struct {
	root, folder string
	// alone is set when the build holds one mutant and no switch.
	alone bool
	// whole is the order for a mutant that may change any run.
	whole trial.Order
	// felt is trial.Finding.Felt for the real code, or nil.
	felt          [][]int32
	stressIsBuilt func() error
}

func newBench(root, folder string, whole trial.Order) *bench {
	b := &bench{root: root, folder: folder, whole: whole}
	b.stressIsBuilt = sync.OnceValue(b.buildStress)
	return b
}

func (b *bench) path(name string) string { return filepath.Join(b.folder, name) }

// build links the judge with the overlay, and returns a digest of the result.
func (b *bench) build() (digest string, err error) {
	if _, err := command(b.root, "go", "build", "-buildvcs=false", "-overlay", b.path("overlay"), "-o", b.path("judge"), "./internal/mutate/judge"); err != nil {
		return "", err
	}
	program, err := os.ReadFile(b.path("judge"))
	return fmt.Sprintf("%x", sha256.Sum256(program))[:16], err
}

// survey demands that the real code passes, and learns which runs each mutant might change.
func (b *bench) survey(mutants int) error {
	order := b.whole
	order.Survey = mutants
	finding, err := b.judge(0, order)
	if err == nil && finding.Strength != trial.Survived {
		err = fmt.Errorf("the real code does not pass: %s", finding.Note)
	}
	b.felt = finding.Felt
	return err
}

func (b *bench) orderFor(m *mutant) trial.Order {
	order := b.whole
	order.Spec = m.spec
	if m.code == nil || b.felt == nil || slices.Contains(b.felt[m.code.ID], 0) {
		return order
	}
	order.Scenarios, order.Seeds = nil, nil
	for _, run := range b.felt[m.code.ID] {
		if i, scenarios := int(run)-1, len(b.whole.Scenarios); i < scenarios {
			order.Scenarios = append(order.Scenarios, b.whole.Scenarios[i])
		} else {
			order.Seeds = append(order.Seeds, b.whole.Seeds[i-scenarios])
		}
	}
	return order
}

func (b *bench) try(m *mutant, order trial.Order) (trial.Finding, error) {
	switch {
	case m.code == nil:
		return b.judge(0, order)
	case m.rule == source.Unlock:
		return b.race(m.code.ID)
	case len(order.Scenarios)+len(order.Seeds) == 0:
		return trial.Finding{Detection: trial.Detection{Note: "no run reaches it with a difference"}}, nil
	}
	return b.judge(m.code.ID, order)
}

func (b *bench) judge(id int, order trial.Order) (finding trial.Finding, err error) {
	encoded, err := json.Marshal(order)
	if err != nil {
		return finding, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxTrialTime)
	defer cancel()
	judge := exec.CommandContext(ctx, b.path("judge"))
	judge.Env = append(os.Environ(), "GOMAXPROCS=1", turnOn(id))
	judge.Stdin = bytes.NewReader(encoded)
	output, err := judge.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		reason, _, _ := strings.Cut(string(exit.Stderr), "\n")
		// Status 2 is the Go runtime's, for a panic or a fatal error.
		if exit.ExitCode() == 2 {
			return trial.Finding{Detection: trial.Detection{Strength: trial.Crashed, Note: reason}}, nil
		}
		err = fmt.Errorf("the judge failed: %w: %s", err, reason)
	}
	if err != nil {
		return finding, err
	}
	err = json.Unmarshal(output, &finding)
	return finding, err
}

func turnOn(id int) string { return fmt.Sprintf("%s=%d", toggle.Variable, id) }

func command(folder, name string, arguments ...string) (string, error) {
	c := exec.Command(name, arguments...)
	c.Dir = folder
	output, err := c.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w\n%s", name, arguments[0], err, exit.Stderr)
	}
	return string(output), err
}
