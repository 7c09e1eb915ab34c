package sim

import (
	"errors"
	"io"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/playback"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// foreigners are a run's drivers that are not built in: the caller's, and a scenario's recorded ones.
type foreigners struct {
	// played names those that the scenario has a recording of.
	played   []string
	playback *playback.Playback
	// met names those that have been attached.
	met []string
	// unavailable is why the machine could not run one.
	unavailable error
}

func newForeigners(setting *scenario.Scenario) foreigners {
	if len(setting.Recorded) == 0 {
		return foreigners{}
	}
	return foreigners{played: setting.Recorded, playback: playback.NewPlayback(setting)}
}

// One message past what is carried is enough to be detached for a flood.
var reelLimits = playback.Limits{MessagesPerEvent: maxMail + 1, SideBytes: maxSideBytes}

// instantiate makes a driver that has seen no event, in place of the guest's last one.
func (g *guest) instantiate() driver.Driver {
	g.release()
	w, id := g.world, scenario.DriverID(g.id)
	var instance driver.Driver
	switch factory := w.options.Drivers[g.name]; {
	case g == w.auditor:
		return reference.New()
	case factory != nil:
		instance = factory()
		g.closer, _ = instance.(io.Closer)
	case slices.Contains(w.foreigners.played, g.name):
		instance = w.foreigners.playback.Driver(id)
	default:
		return honestDrivers[g.name]() // names are resolved before a run
	}
	if !slices.Contains(w.foreigners.met, g.name) {
		w.foreigners.met = append(w.foreigners.met, g.name)
	}
	g.isForeign = true
	return w.reel.Record(id, instance, reelLimits)
}

// release gives back the process or the memory of a confined driver.
func (g *guest) release() {
	if g.closer != nil {
		_ = g.closer.Close() // the run has no more use for it, however it ends
		g.closer = nil
	}
}

func (w *world) releaseDrivers() {
	for _, g := range w.guests {
		g.release()
	}
}

func (w *world) noteUnavailable(panicValue any) {
	if err, isError := panicValue.(error); isError && errors.Is(err, w.options.Unavailable) {
		w.foreigners.unavailable = err
	}
}

// excuseDrivers blames no driver that could not be run, and none whose recording ceased
// to apply. The latter is as a step that could not happen.
func (w *world) excuseDrivers(report *check.Report) {
	excuse := w.foreigners.unavailable
	if excuse == nil && w.foreigners.playback != nil {
		excuse = w.foreigners.playback.Obstacle()
	}
	if excuse == nil {
		return
	}
	report.Violations = slices.DeleteFunc(report.Violations, func(v check.Violation) bool { return v.Blame == check.BlameDriver })
	if !w.options.Lenient || w.foreigners.unavailable != nil {
		report.Inconclusive = append(report.Inconclusive, excuse.Error())
	}
}

// Recording returns the run as a scenario that needs none of [Options.Drivers], since it holds all
// that they said. It is nil if none took part. Call it before the simulator's next run.
func (r *Result) Recording() *scenario.Scenario {
	if r.recording == nil {
		return nil
	}
	return r.recording()
}

// offerRecording takes the steps that the run went by, and those of them that it left out.
func (w *world) offerRecording(result *Result, script *scenario.Scenario, leftOut []int) {
	if len(w.foreigners.met) == 0 {
		return
	}
	result.recording = func() *scenario.Scenario {
		recorded := *script
		recorded.Steps = slices.Clone(script.Steps)
		for _, i := range slices.Backward(leftOut) {
			recorded.Steps = slices.Delete(recorded.Steps, i, i+1)
		}
		if source := w.options.Spec.Source(); source == spec.NVMe().Source() {
			recorded.Spec, recorded.SpecLines = "", nil
		} else if source != script.Spec {
			recorded.Spec, recorded.SpecLines = source, nil
		}
		recorded.Recorded, recorded.Messages = w.foreigners.met, w.reel.Messages(recorded.Steps)
		return &recorded
	}
}

// transcriptFor returns where a drawn run writes its steps, if anything will want them.
func (s *Simulator) transcriptFor(options *Options) *scenario.Scenario {
	switch {
	case options.Drive != nil:
		return new(scenario.Scenario)
	case options.Drivers[options.Driver] != nil:
		return &s.transcript
	}
	return nil
}
