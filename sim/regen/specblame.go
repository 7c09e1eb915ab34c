package regen

import (
	"context"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

// safetyChecks are about what reaches the device or the client. The others also fail when the
// mediator refuses a command that NVMe allows, which a stricter specification is meant to do.
var safetyChecks = []check.Name{check.Refinement, check.DMA, check.Results, check.Order, check.Linearizability, check.Durability}

// brokenCheck returns the first failure that is of a safety check, or nil.
func brokenCheck(result *gate.Result) *gate.Failure {
	for i, f := range result.Failures {
		if slices.Contains(safetyChecks, check.Name(f.Check)) {
			return &result.Failures[i]
		}
	}
	return nil
}

// checkSpec gates the reference driver, without the plan's bounds, so that a generator is not blamed for
// a bad specification. That the reference fails is not enough: the specification may only be stricter.
func (l *loop) checkSpec(ctx context.Context) (passed bool, err error) {
	l.step("gating the reference driver")
	config := l.gateConfig(firstSeed, l.path("reference"))
	config.Bounds = gate.Bounds{}
	result, err := l.gateReference(ctx, config)
	if err != nil || ctx.Err() != nil {
		return false, err
	}
	l.result.Reference = result
	l.result.copyCounts(result)
	if err := saveJSON(config.OutDir, "gate.json", result); err != nil {
		return false, err
	}
	const notRun = "; the generator was not run"
	switch result.Verdict {
	case sim.Pass:
		return true, nil
	case sim.Inconclusive:
		l.result.conclude(sim.Inconclusive, "", "the gate was inconclusive on the reference driver"+notRun)
		return false, nil
	}
	fault, err := l.faultOfSpec(ctx, result, config.OutDir)
	if err != nil || ctx.Err() != nil {
		return false, err
	} else if fault != "" {
		l.result.conclude(sim.Violation, "spec", "the specification is to blame, since "+fault+notRun)
	}
	return fault == "", nil
}

// faultOfSpec says what is wrong with a specification that the reference driver fails, or "" if nothing is known to be.
func (l *loop) faultOfSpec(ctx context.Context, reference *gate.Result, outDir string) (string, error) {
	if f := brokenCheck(reference); f != nil {
		return breaksCheck(f), nil
	}
	envelope, err := spec.Check(specFile, []byte(l.spec().Source()))
	if err != nil {
		return "", err
	}
	for _, condition := range envelope.Conditions {
		if !condition.Holds {
			return words.Inert(fmt.Sprintf("it is outside the envelope, in %s: %s", condition.Title, condition.Findings[0].Message)), nil
		}
	}
	if relation := diff.Compare(spec.NVMe(), l.spec()).Relation; relation == diff.Tightens || relation == diff.Same {
		return "", nil
	}
	f, err := l.attackSpec(ctx, outDir)
	if f == nil {
		return "", err
	}
	l.result.Failures = []gate.Failure{*f}
	return breaksCheck(f), err
}

func breaksCheck(f *gate.Failure) string {
	return words.Inert(fmt.Sprintf("it breaks the check %s: %s", f.Check, f.Message))
}

// attackSpec has hostile drivers look for a harmful command that the specification permits. The
// reference driver cannot show one if all that it proposes is refused.
func (l *loop) attackSpec(ctx context.Context, outDir string) (*gate.Failure, error) {
	const seeds = 100
	l.step("trying the specification with hostile drivers")
	options := sim.Options{Spec: l.Spec, Profile: l.Profile}
	var simulator sim.Simulator
	for seed := uint64(firstSeed); seed < firstSeed+seeds && ctx.Err() == nil; seed++ {
		run, err := simulator.RunSeed(seed, options)
		if err != nil {
			return nil, err
		} else if !slices.ContainsFunc(safetyChecks, func(name check.Name) bool { return run.Broke(name) != nil }) {
			continue
		}
		summary, err := campaign.Run(ctx, campaign.Config{Sim: options, FirstSeed: seed, Seeds: 1, OutDir: outDir})
		if err != nil {
			return nil, err
		}
		for _, f := range summary.Failures {
			if slices.Contains(safetyChecks, f.Check) {
				return &gate.Failure{
					Check: gate.Check(f.Check), Blame: string(f.Blame), Message: f.Message, FoundIn: fmt.Sprint("hostile seed ", seed), Seed: seed,
					Events: f.Events, Scenario: f.Scenario, Path: f.Path, Replay: "doorbell replay " + words.ShellWord(f.Path),
				}, nil
			}
		}
	}
	return nil, nil
}

// blamesSpec ends the run if a driver has broken a safety check under a specification that the reference
// driver fails. Nothing shows, then, that a driver can keep to it and be safe.
func (l *loop) blamesSpec(r *Round) bool {
	if l.result.Reference.Verdict == sim.Pass || r.Gate == nil || brokenCheck(r.Gate) == nil {
		return false
	}
	l.result.conclude(sim.Violation, "spec", "the specification is to blame, since "+breaksCheck(brokenCheck(r.Gate)))
	return true
}
