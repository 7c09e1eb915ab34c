package regen

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/gate"
)

// Gain compares a driver with its baseline, in the figure that the plan improves.
type Gain struct {
	Figure gate.Figure `json:"figure"`
	Value  float64     `json:"value"`
	// Baseline is "previous", or "reference" if there is no previous driver that can be timed. It is
	// empty if neither can, and then the rest is zero.
	Baseline      string  `json:"baseline"`
	BaselineValue float64 `json:"baseline_value"`
	// Times says how many times better the value is than the baseline's.
	Times float64 `json:"times"`
}

func (g *Gain) String() string {
	text := fmt.Sprint(g.Figure, " is ", g.Figure.Text(g.Value))
	if g.Baseline == "" {
		return text + ", with no other driver to compare it with"
	}
	return fmt.Sprintf("%s, a gain of %.2f times on the %s driver's %s", text, g.Times, g.Baseline, g.Figure.Text(g.BaselineValue))
}

// finalist is a driver that has qualified for the part of the workload that is held back.
type finalist struct {
	round *Round
	files filetree.Files
}

// judgeGain takes the speed from the round's last gate, which was a pass. It ends the round unless the driver gains enough.
func (l *loop) judgeGain(r *Round, previous *gate.Speed, otherwise Outcome) (gain *Gain, isEnough bool) {
	figure, speed := l.Plan.Improve, r.Gate.Speed
	if speed == nil {
		r.end(Undecided, "the speed was not measured")
		return nil, false
	}
	value, err := figure.Of(&speed.SpeedMeasures)
	if err != nil {
		r.end(Undecided, err.Error())
		return nil, false
	}
	gain = &Gain{Figure: figure, Value: value}
	baseline, name := speed.Reference, "reference"
	if previous != nil {
		baseline, name = measuresOf(previous), "previous"
	}
	if baseline != nil {
		if before, err := figure.Of(baseline); err == nil {
			gain.Baseline, gain.BaselineValue, gain.Times = name, before, figure.Gain(value, before)
		}
	}
	switch {
	case gain.Baseline == "" && l.Plan.MinGain != 0:
		r.end(Undecided, gain.String()+", so min-gain cannot be checked")
	case gain.Baseline != "" && gain.Times < l.Plan.minGain():
		r.end(otherwise, fmt.Sprintf("it passes the gate, but %v, and the plan needs %v times", gain, l.Plan.minGain()))
	default:
		return gain, true
	}
	return gain, false
}

// qualify keeps the finalists in order, best first. Of two that are equal, the earlier leads.
func (l *loop) qualify(r *Round, files filetree.Files) {
	place := slices.IndexFunc(l.finalists, func(f finalist) bool { return l.Plan.Improve.Gain(r.Gain.Value, f.round.Gain.Value) > 1 })
	if place < 0 {
		place = len(l.finalists)
	}
	if l.finalists = slices.Insert(l.finalists, place, finalist{r, files}); place == 0 {
		r.end(Qualified, fmt.Sprint("it passes the gate; ", r.Gain, ", which is the best so far"))
	} else {
		r.end(Qualified, fmt.Sprint("it passes the gate; ", r.Gain, "; round ", l.finalists[0].round.Number, " is still the best"))
	}
}

// acceptBest accepts the best finalist that also passes, and gains, on what was held back. The generator
// has had its last round by now, so nothing that happens here can reach it.
func (l *loop) acceptBest(ctx context.Context) error {
	if len(l.finalists) == 0 {
		return nil
	}
	previous, err := l.timePrevious(ctx, l.heldBack)
	for _, f := range l.finalists {
		if err != nil || l.result.Accepted != nil {
			break
		}
		err = l.tryHeldBack(ctx, f, previous)
	}
	return err
}

func (l *loop) tryHeldBack(ctx context.Context, f finalist, previous *gate.Speed) error {
	r := f.round
	l.step("%s: gating it on fresh seeds, and on the part of the workload that was held back", r.name())
	c, err := l.build(ctx, r, f.files)
	if c == nil {
		return err
	}
	defer c.close()
	// It has not met the counterexamples of later rounds yet.
	if passed, err := l.gateKept(ctx, r, c, l.found, "gate-found-later.json"); !passed {
		return err
	}
	r.FreshSeed = l.freshSeed()
	config := l.gateConfig(r.FreshSeed, r.Folder)
	config.Workload = l.heldBack
	passed, err := l.gateSeeds(ctx, r, c, config, previous, FailedHeldBack)
	if !passed {
		return err
	}
	if r.HeldBack, passed = l.judgeGain(r, previous, FailedHeldBack); !passed {
		return nil
	}
	return l.accept(r, c, f.files, fmt.Sprint("on the part of the workload that was held back, ", r.HeldBack))
}

// whereTheBestIs is the end of a message about a run that was cut short.
func (l *loop) whereTheBestIs() string {
	if len(l.finalists) == 0 {
		return ""
	}
	return "; the best driver so far, which was not accepted, is in " + words.ShellWord(filepath.Join(l.finalists[0].round.Folder, driverFolder))
}
