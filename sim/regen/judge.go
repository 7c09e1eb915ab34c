package regen

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
)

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
