// Package regen has a generator write or change a driver, and tells it what to fix until the driver
// passes the gate.
//
// The user keeps the intent: a specification and the driver's [Modules], which last, and a [Plan] for
// each change. A [Blueprint] is a folder with all that a generator needs to work from those. [Run]
// calls the generator in rounds, and gates what it writes. The generator is the user's own command
// and is not confined, but its output is treated as hostile.
//
// A run first tries the specification, so that a generator is not blamed for a bad one
// (specblame.go). A blueprint that follows another has the last accepted driver (previous.go), which is judged
// and timed first (baseline.go), and says what has changed (changes.go). In each round the generator gets a scratch copy of the blueprint, with its last
// attempt and the feedback on that (generate.go, feedback.go). Its files are copied out and built (candidate.go),
// held to the modules (modules.go), and gated (judge.go) on the kept scenarios (kept.go) and on every range of seeds that it has had
// feedback from. A driver that passes is gated again on seeds that are drawn only then, so that it cannot have
// been fitted to them. If the plan improves a figure the rounds go on, and the best driver must then hold
// up on a part of the workload that was held back (improve.go).
package regen

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/regen/internal/modules"
	"github.com/doorbell/doorbell/sim/workload"
)

// The defaults of a [Config].
const (
	DefaultRounds  = 5
	DefaultTimeout = 30 * time.Minute
)

const maxRounds = 99

// Config says what to generate, and with what. Generator and OutDir are required.
type Config struct {
	Blueprint
	// Generator is a line for /bin/sh, which runs in the current folder. The environment
	// names the folder to write in, and stdin has the whole task.
	Generator string
	// Rounds is the most times that it is run, and Timeout bounds each.
	Rounds  int
	Timeout time.Duration
	// OutDir keeps every round. It must be missing or empty.
	OutDir string

	// Seeds and Jobs are the gate's.
	Seeds    uint64
	Jobs     int
	Artifact artifact.Options
	// OnStep is told, in a few words, of each step as it starts.
	OnStep func(string)
}

func (c *Config) prepare() error {
	c.Rounds, c.Timeout = cmp.Or(c.Rounds, DefaultRounds), cmp.Or(c.Timeout, DefaultTimeout)
	switch {
	case strings.TrimSpace(c.Generator) == "":
		return errors.New("there is no generator to run")
	case c.OutDir == "":
		return errors.New("there is no folder to keep the rounds in")
	case c.Rounds < 1 || c.Rounds > maxRounds:
		return fmt.Errorf("rounds must be from 1 to %d", maxRounds)
	case c.Timeout < 0:
		return errors.New("the timeout must be above zero")
	}
	return nil
}

// The names in the folder of a run.
const (
	blueprintFolder = "blueprint"
	acceptedFolder  = "accepted"
	sourceFolder    = "source"
	resultFile      = "regen.json"
)

// loop is one call of Run.
type loop struct {
	Config
	open          func(ctx context.Context, path string) (*candidate, error)
	gateReference func(context.Context, gate.Config) (*gate.Result, error)
	blueprint     filetree.Files
	result        *Result
	// shown holds the first seed of each range whose failures the generator may have seen.
	shown []uint64
	// lastDriver is the last one that the generator finished, in lastRound. The next round starts from it.
	lastDriver filetree.Files
	lastRound  *Round
	// found are this run's counterexamples.
	found []keptScenario

	// shownWorkload is all of the workload, unless some is heldBack.
	shownWorkload, heldBack *workload.Workload
	// previous is the driver that was carried forward, if it builds, and previousSpeed its speed on what is shown, if it has one.
	previous      *candidate
	previousSpeed *gate.Speed
	finalists     []finalist
}

// Run generates drivers until one is accepted, the rounds run out, or the context ends.
//
// Once anything has been written to OutDir, it returns a result even with an error. The error
// wraps confine.ErrUnavailable if this machine cannot build or confine a driver.
func Run(ctx context.Context, config Config) (*Result, error) {
	return newLoop(config).run(ctx)
}

func newLoop(config Config) *loop {
	l := &loop{Config: config}
	l.open = l.openArtifact
	l.gateReference = func(ctx context.Context, config gate.Config) (*gate.Result, error) {
		config.Soak = 1 // it is the plan that is being tried, and age has no part in that
		return gate.Run(ctx, reference.New, config)
	}
	return l
}

func (l *loop) run(ctx context.Context) (_ *Result, err error) {
	if err := l.prepare(); err != nil {
		return nil, err
	}
	if l.blueprint, l.shownWorkload, l.heldBack, err = l.assemble(); err != nil {
		return nil, err
	}
	if err := requireEmptyFolder(l.OutDir); err != nil {
		return nil, err
	}
	l.result, l.shown = newResult(l.OutDir), []uint64{firstSeed}
	err = l.iterate(ctx)
	switch {
	case l.result.Accepted != nil:
	case ctx.Err() != nil:
		l.result.conclude(sim.Inconclusive, "", "it was interrupted"+l.whereTheBestIs())
		err = nil
	case err != nil:
		l.result.conclude(sim.Inconclusive, "", "it could not go on")
	}
	return l.result, errors.Join(err, saveJSON(l.OutDir, resultFile, l.result))
}

func (l *loop) iterate(ctx context.Context) error {
	if passed, err := l.checkSpec(ctx); !passed {
		return err
	}
	// It is written only now, so that a later run never compares itself with a blueprint that no generator saw.
	if err := errors.Join(keptFiles(l.kept()).Write(l.OutDir), os.MkdirAll(l.path(keptFolder), 0o777), l.blueprint.Write(l.path(blueprintFolder))); err != nil {
		return err
	}
	err := l.tryPrevious(ctx)
	if l.previous != nil {
		defer l.previous.close()
	}
	if err != nil {
		return err
	} else if why := l.whyHopeless(); why != "" {
		l.result.conclude(sim.Inconclusive, "", why+"; the generator was not run")
		return nil
	}
	var last *Round
	for len(l.result.Rounds) < l.Rounds && (last == nil || last.Outcome != Unchanged) {
		if err := l.runRound(ctx); err != nil || l.result.Accepted != nil {
			return err
		}
		if last = l.result.Rounds[len(l.result.Rounds)-1]; l.blamesSpec(last) {
			return nil
		}
	}
	if err := l.acceptBest(ctx); err != nil || l.result.Accepted != nil {
		return err
	}
	message := "no driver was accepted in " + words.Plural(uint64(last.Number), "round")
	if len(l.finalists) > 0 {
		last, message = l.finalists[0].round, message+": none held up on the part of the workload that was held back"
	}
	if last.Outcome == Undecided {
		l.result.conclude(sim.Inconclusive, "", message)
	} else {
		l.result.conclude(sim.Violation, "generator", message)
	}
	return nil
}

// whyHopeless says why no driver could be accepted under the plan, or returns "". Each round may cost money.
func (l *loop) whyHopeless() string {
	hasNoReference := l.result.Reference.Verdict != sim.Pass
	if hasNoReference && slices.ContainsFunc(l.Plan.Bounds.Speed.Lines(), func(line string) bool { return strings.HasPrefix(line, "min-speedup ") }) {
		return "the plan bounds the speedup, and the reference driver fails this specification; bound requests-per-second instead"
	}
	if hasNoReference && l.Plan.MinGain != 0 && l.previousSpeed == nil {
		return "the plan has a min-gain, and no earlier driver can be timed under this specification; use a speed line instead"
	}
	if l.result.Previous != nil && l.Plan.Touch != "" {
		for _, b := range l.result.Previous.Breaches {
			if b.Kind == string(modules.Interface) && !slices.Contains(strings.Fields(l.Plan.Touch), b.Module) {
				return "the module " + b.Module + " lacks what it must offer, and the plan does not let it change; add it to the touch line"
			}
		}
	}
	return ""
}

func (l *loop) gateConfig(first uint64, outDir string) gate.Config {
	return gate.Config{
		Spec: l.Spec, Profile: l.Profile, Workload: l.shownWorkload, Bounds: l.Plan.Bounds, Load: l.Plan.Load,
		FirstSeed: first, Seeds: l.Seeds, Jobs: l.Jobs, OutDir: outDir,
	}
}

// firstSeed is where `doorbell gate` starts by default, so a generator can run the same seeds
// itself.
const firstSeed = 1

// freshSeed draws a first seed after the driver is built, so that nothing in the driver can depend
// on it. It is far from every seed that was shown, and below 2^53, so that any JSON reader gets it
// exactly.
func (l *loop) freshSeed() uint64 {
	const apart = 1 << 31 // the most seeds of one gate
	for {
		drawn, _ := rand.Int(rand.Reader, big.NewInt(1<<52-apart)) // This reader cannot fail.
		seed := 1<<52 + drawn.Uint64()
		if !slices.ContainsFunc(l.shown, func(shown uint64) bool { return max(seed, shown)-min(seed, shown) < apart }) {
			return seed
		}
	}
}

func (l *loop) step(format string, args ...any) {
	if l.OnStep != nil {
		l.OnStep(fmt.Sprintf(format, args...))
	}
}
