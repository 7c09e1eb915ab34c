package gate

import (
	"context"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/sim/workload"
)

// bench does one run after another with the gated driver, and judges each. Without a factory it plays recordings.
type bench struct {
	ctx       context.Context
	factory   driver.Factory
	config    *Config
	simulator sim.Simulator

	// guests are the instances of the run under way, and judged what was made of the last run.
	guests []*guest
	judged *judge
	// spent counts the driver's work, in events.
	spent int
}

func newBench(ctx context.Context, factory driver.Factory, config *Config) *bench {
	return &bench{ctx: ctx, factory: factory, config: config}
}

// outcome is what is kept of one run.
type outcome struct {
	digest, requests uint64
	rejections       []sim.Count
	work             work
	played           workload.Played
	findings         []finding
	inconclusive     []string
	nondeterministic bool
}

func (b *bench) options() sim.Options {
	options := b.config.options()
	if b.factory != nil {
		options.Drivers, options.Driver = map[string]driver.Factory{driverName: b.newGuest}, driverName
	}
	options.MoreChecks = b.check
	return options
}

func (b *bench) newGuest() driver.Driver {
	g := &guest{bench: b}
	b.guests = append(b.guests, g)
	return g
}

// check ends each run. Its violation is named for the cause, which is what shrinking preserves.
func (b *bench) check(t *trace.Trace) []check.Violation {
	b.judged, b.guests = judgeTrace(t, b.guests), nil
	f := b.judged.failure
	if f == nil {
		return nil
	}
	violation := check.Violation{Check: f.checkName(), Blame: check.BlameDriver, Message: f.Message, Entries: b.judged.entries}
	if f.Request != nil {
		violation.Request = trace.RequestID(f.Request.ID)
	}
	return []check.Violation{violation}
}

func (b *bench) run(t *trial) (*outcome, error) {
	o, err := b.runOnce(t)
	if err != nil || !t.twice || len(o.findings) > 0 {
		return o, err
	}
	again, err := b.runOnce(t)
	if err == nil {
		again.nondeterministic = again.digest != o.digest
	}
	return again, err
}

func (b *bench) runOnce(t *trial) (*outcome, error) {
	options, script := b.options(), t.script
	var result *sim.Result
	var err error
	if script != nil {
		options.Lenient = true
		result, err = b.simulator.Run(script, options)
	} else {
		options.Shape = sim.Shape{Honest: true, Calm: t.calm, Budgets: true}
		if t.calm {
			options.Shape.Drivers = 1 // races with a rival would drown those of its own making
		}
		result, err = b.simulator.RunSeed(t.seed, options)
	}
	if err != nil {
		return nil, err
	}
	o := &outcome{
		digest: result.Digest, requests: result.Coverage.Requests, rejections: result.Coverage.Rejections(),
		work: b.judged.work, played: result.Played, inconclusive: result.Inconclusive,
	}
	if lack := b.judged.lack; lack != "" {
		o.inconclusive = []string{lack}
	}
	for _, f := range b.failuresOf(result) {
		f.FoundIn, f.Seed = t.name, t.seed
		found := finding{Failure: f, script: script, recording: result.Recording(), digest: result.Digest, latest: b.judged.latest}
		if script == nil && found.recording != nil {
			found.script = unrecorded(found.recording)
		} else if script == nil {
			found.script = new(scenario.Scenario) // the run ended before any driver was made
		}
		o.findings = append(o.findings, found)
	}
	return o, nil
}

func unrecorded(recording *scenario.Scenario) *scenario.Scenario {
	script := *recording
	script.Recorded, script.Messages = nil, nil
	return &script
}

// failuresOf returns the driver's failure, if it had one, and then every broken safety check.
func (b *bench) failuresOf(result *sim.Result) (failures []Failure) {
	own := b.judged.failure
	if own != nil && result.Broke(own.checkName()) == nil {
		own = nil // it was a recording's that had ceased to apply
	}
	if own != nil {
		own.Events, own.Stderr = result.Trace.Lines(b.judged.entries), b.judged.culprit.guest.stderr()
		failures = append(failures, *own)
	}
	for _, v := range result.Violations {
		// After a driver has failed or could not be started, these two only say the same, less well.
		echoes := (own != nil || b.judged.lack != "") && (v.Check == check.Progress || v.Check == check.Livelock)
		if !echoes && slices.Contains(check.Names(), v.Check) {
			failures = append(failures, Failure{
				Check: Check(v.Check), Blame: string(v.Blame), Message: v.Message,
				Geometry: geometryOf(&result.Trace.Setup), Events: result.Trace.Lines(v.Entries),
			})
		}
	}
	return failures
}
