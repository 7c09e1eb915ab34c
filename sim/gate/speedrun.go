package gate

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/internal/schedule/closedloop"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

const (
	// Speed is measured on the start of a workload, up to the request that reaches either of these.
	maxTimedRequests = 8192
	maxTimedBytes    = 256 << 20
	// maxTimedPieces is the most commands that one request may need. The client cuts a longer one, as a block layer does.
	maxTimedPieces = 8
)

var defaultMix = sync.OnceValues(func() (*workload.Workload, error) {
	const name = "workloads/mix.workload"
	file, err := corpus.FS().Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return workload.Read(name, file)
})

// course is what the driver and the reference are both timed on.
type course struct {
	setting  *scenario.Scenario
	timing   model.Timing
	requests []scenario.Step
	// speed has all but the figures.
	speed Speed
}

// timedDevice returns the profile's device, or one that has room for any workload.
func (c *Config) timedDevice() scenario.Device {
	if c.Profile == nil {
		return scenario.Device{Blocks: scenario.MaxBlocks}
	}
	device := c.Profile.Device
	device.Line = 0
	return device
}

// filledLoad has no more slots than the device does.
func (c *Config) filledLoad() Load {
	device := c.timedDevice().Filled()
	return Load{cmp.Or(c.Load.Pending, DefaultPending), faultybus.Depth(&device, cmp.Or(c.Load.Slots, DefaultSlots))}
}

func newCourse(c *Config) (_ *course, err error) {
	k, played := &course{speed: Speed{Load: c.filledLoad(), Workload: "given"}}, c.Workload
	if played == nil {
		k.speed.Workload = "default"
		if played, err = defaultMix(); err != nil {
			return nil, err
		}
	}
	k.timing, k.speed.Drive = timingOf(c.Profile)
	k.setting = &scenario.Scenario{File: "the measurement of speed", Device: c.timedDevice(), Drivers: oneDriver()}
	k.setting.Mediator = k.mediator()
	return k, k.takeRequests(c, played)
}

// mediator returns the live path's settings, with time limits that the drive's slowness alone cannot reach.
func (k *course) mediator() scenario.Mediator {
	const liveTick, longestLimit = 100 * time.Millisecond, 365 * 24 * time.Hour
	t := &k.timing
	longestBytes := int64(k.setting.Device.Filled().TransferPages) * nvme.PageBytes
	slowest := max(t.Read, t.Write, t.WriteZeroes, t.Discard, t.Flush) + t.FUA + time.Duration(longestBytes*int64(time.Second)/min(t.ReadBytesPerSecond, t.WriteBytesPerSecond))
	tick := max(liveTick, driver.MaxSlots*slowest)
	patience := min(4096*tick, longestLimit)
	return withBudgets(scenario.Mediator{
		Depth: k.speed.Slots, MaxPending: mediator.DefaultLimits().MaxPending, Members: driver.MaxMembers, DistrustFUA: !k.speed.Drive.TrustFUA,
		TickInterval: tick, TokenLifetime: 10 * tick, CommandTimeout: patience, Deadline: patience,
	})
}

// takeRequests fits the start of a workload to the device. What the device or the specification
// lacks is left out, which happens only to the default mix: a user's workload has been refused for it.
func (k *course) takeRequests(c *Config, played *workload.Workload) (err error) {
	device, vocabulary := k.setting.Device.Filled(), generate.VocabularyOf(c.Spec, c.Profile)
	perBlock, movedBytes := uint64(device.BlockBytes/workload.SectorBytes), uint64(0)
	k.speed.Requests = played.Requests()
	var stretch []workload.Request
	for number := range played.Stretches() {
		if stretch, err = played.AppendStretch(stretch[:0], 1+number); err != nil {
			return err
		}
		for _, r := range stretch {
			if len(k.requests) >= maxTimedRequests || movedBytes >= maxTimedBytes {
				return nil
			}
			usage := vocabulary[r.Verb]
			if !usage.Covers(r.Durable) || faultybus.Lacks(&device, r.Verb) {
				continue
			}
			step := scenario.Step{Verb: r.Verb, Durable: r.Durable, LBA: r.Sector / perBlock, Blocks: min(r.Sectors/perBlock, device.Blocks)}
			step.LBA = min(step.LBA%device.Blocks, device.Blocks-step.Blocks)
			longest := faultybus.Limit(&device, r.Verb)
			if usage.Pieces {
				longest *= maxTimedPieces
			}
			if !k.addCut(step, longest) {
				return nil
			}
			if k.speed.Covered++; r.Verb == scenario.Read || r.Verb == scenario.Write {
				movedBytes += r.Sectors * workload.SectorBytes
			}
		}
	}
	return nil
}

// addCut adds a request as several of at most so many blocks, and reports whether there was room for them all.
func (k *course) addCut(step scenario.Step, longest uint64) bool {
	for left := step.Blocks; len(k.requests) < maxTimedRequests; step.LBA += longest {
		step.Blocks = min(left, longest)
		k.requests = append(k.requests, step)
		if left -= step.Blocks; left == 0 {
			return true
		}
	}
	return false
}

// measureSpeed times the gated driver and then the reference. Only the former's run is counted.
func (w *worker) measureSpeed(c testCase) *outcome {
	k, err := newCourse(w.config)
	if err != nil || len(k.requests) == 0 {
		return &outcome{testCase: c, err: err}
	}
	o, own := w.timeDriver(c, k, w.subject.factory, nil)
	if len(o.findings) > 0 {
		o.findings = w.replayTimed(c, k, o.findings[0])
	}
	if own != nil {
		o.speed = &k.speed
		o.speed.SpeedMeasures = *own
		if _, o.speed.Reference = w.timeDriver(c, k, reference.New, nil); o.speed.Reference != nil {
			o.speed.Speedup = own.RequestsPerSecond / o.speed.Reference.RequestsPerSecond
		}
	}
	return o
}

// timeDriver returns no figures unless every request succeeded and every check held.
func (w *worker) timeDriver(c testCase, k *course, factory driver.Factory, transcript *scenario.Scenario) (*outcome, *SpeedMeasures) {
	m := new(meter)
	timed := newWorker(w.ctx, &subject{factory: func() driver.Driver {
		m = &meter{Driver: factory()}
		return m
	}}, w.config)
	loop := closedloop.Config{
		Requests: k.requests, Pending: k.speed.Pending, Timeline: model.NewTimeline(k.timing, k.setting.Device.Filled().BlockBytes),
		DriverWork: func() time.Duration { return m.work() },
	}
	var tally closedloop.Tally
	result, err := new(sim.Simulator).RunScheduler(k.setting, transcript, func(s *schedule.Stepper, failed func() bool) {
		tally = closedloop.Play(s, loop, func() bool { return failed() || timed.check.done || w.ctx.Err() != nil })
	}, timed.options)
	if err != nil {
		return &outcome{err: err}, nil
	}
	timed.finishRun(result)
	o := timed.outcomeOf(c, result)
	if len(result.Violations) > 0 {
		found := finding{Finding: minimize.Finding{Violation: result.Violations[0], Events: []string{}, Stderr: m.Stderr()}, foundIn: c.name}
		found.takeDetails(timed.check)
		o.findings = []finding{found}
	} else if succeeded := min(len(tally.Served), len(o.work.latencies)); succeeded < len(k.requests) {
		o.inconclusive = append(o.inconclusive, fmt.Sprintf("only %d of its %d requests succeeded", succeeded, len(k.requests)))
	}
	if len(o.findings) > 0 || len(o.inconclusive) > 0 {
		return o, nil
	}
	return o, speedMeasuresOf(&tally, &o.work, m)
}

// replayTimed turns a timed run that has failed into a scenario, if it fails that way again.
func (w *worker) replayTimed(c testCase, k *course, found finding) []finding {
	script := *k.setting
	w.timeDriver(c, k, w.subject.factory, &script)
	again := w.runOnce(testCase{name: c.name, script: &script})
	if slices.ContainsFunc(again.findings, func(f finding) bool { return f.Check == found.Check }) {
		return again.findings
	}
	return []finding{found}
}
