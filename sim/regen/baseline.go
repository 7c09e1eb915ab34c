package regen

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/workload"
)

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

// timePrevious returns nil if there is no previous driver, or it fails on the workload.
func (l *loop) timePrevious(ctx context.Context, played *workload.Workload) (*gate.Speed, error) {
	if l.previous == nil {
		return nil, nil
	}
	result, err := l.previous.gate(ctx, gate.Config{Spec: l.Spec, Profile: l.Profile, Workload: played, Load: l.Plan.Load, Jobs: l.Jobs, SpeedOnly: true})
	if err != nil {
		return nil, err
	}
	return result.Speed, nil
}

func measuresOf(speed *gate.Speed) *gate.SpeedMeasures {
	if speed == nil {
		return nil
	}
	return &speed.SpeedMeasures
}
