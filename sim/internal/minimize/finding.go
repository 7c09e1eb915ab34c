// Package minimize turns a run that broke a check into a short scenario file that breaks it again.
// Campaigns, the gate, the exhaustive search and simtest all use it.
//
// A [Runner] does the runs, and makes a [Finding] of a violation. A [Minimizer] then replaces that with
// smaller ones, each of which it has seen fail. It asks a user's driver itself for as long as the driver
// does the same thing again. If it does not, or if every try would wait out a hang, it plays back a
// recording of the driver instead, from which things can only be taken away. [Save] writes the result.
package minimize

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Finding is a violation, with the run that showed it. The failures that users see are made from it.
type Finding struct {
	check.Violation
	// Events are the violation's entries as text, and Stderr the end of what the driver in them printed.
	Events []string
	Stderr string

	// Script gives the run again, if its drivers are deterministic. It is nil for a run from a seed.
	Script *scenario.Scenario
	// Recording gives the run without the user's drivers, and is nil if none took part.
	// It lacks those steps of the Script that could not happen.
	Recording *scenario.Scenario
	// Trace is good until the next run of the Runner that made the finding.
	Trace  *trace.Trace
	Digest uint64

	// Costly says that a confined driver used up its time or its memory, as it would again at every try.
	Costly bool
	// Nondeterministic says that the same run came out otherwise when it was repeated.
	Nondeterministic bool
}

// RecordingFits reports whether there is a recording, and it leaves room in a file for a comment and a specification.
func (f *Finding) RecordingFits() bool {
	return f.Recording != nil && len(f.Recording.String()) < scenario.MaxFileBytes-2<<20
}

// Runner does one run after another in the same memory. The zero Runner is ready to use.
type Runner struct {
	// After, if set, may change each result.
	After func(*sim.Result)

	simulator sim.Simulator
	script    *scenario.Scenario
	factories map[string]driver.Factory
	// instances are the last of the user's drivers in the last run, in the order in which they were attached.
	instances []driver.Driver
}

// maxInstances keeps the memory of a long run flat. Such a run ends soon after a failure.
const maxInstances = 256

// Run is like [sim.Run]. A panic that the run itself did not catch makes that one run inconclusive.
func (r *Runner) Run(script *scenario.Scenario, options sim.Options) (*sim.Result, error) {
	return r.run(script, options, func(options sim.Options) (*sim.Result, error) { return r.simulator.Run(script, options) })
}

// RunEither runs the script, or the seed if the script is nil.
func (r *Runner) RunEither(script *scenario.Scenario, seed uint64, options sim.Options) (*sim.Result, error) {
	if script != nil {
		return r.Run(script, options)
	}
	return r.run(nil, options, func(options sim.Options) (*sim.Result, error) { return r.simulator.RunSeed(seed, options) })
}

// run is told how to simulate, so that a fuzz target, which runs no seed, links in none of the code for seeds.
func (r *Runner) run(script *scenario.Scenario, options sim.Options, simulate func(sim.Options) (*sim.Result, error)) (result *sim.Result, err error) {
	r.script, r.factories, r.instances = script, options.Drivers, nil
	options.Drivers = maps.Clone(options.Drivers)
	for _, name := range slices.Sorted(maps.Keys(r.factories)) {
		if factory := r.factories[name]; factory != nil {
			options.Drivers[name] = func() driver.Driver {
				instance := factory()
				r.instances = append(r.instances[max(len(r.instances)-maxInstances, 0):], instance)
				return instance
			}
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			r.simulator = sim.Simulator{}
			result = &sim.Result{
				Verdict: sim.Inconclusive, Inconclusive: []string{fmt.Sprint("the simulator panicked: ", cause)},
				Trace: new(trace.Trace), Coverage: new(sim.Coverage),
			}
		} else if err == nil && r.After != nil {
			r.After(result)
		}
	}()
	return simulate(options)
}

// RunTwice is RunEither, but repeats the run and sets Nondeterministic if the traces differ.
// A violation is not repeated, since it might not come again and would be lost.
func (r *Runner) RunTwice(script *scenario.Scenario, seed uint64, options sim.Options) (*sim.Result, error) {
	result, err := r.RunEither(script, seed, options)
	if err != nil || result.Verdict == sim.Violation {
		return result, err
	}
	digest := result.Digest
	if result, err = r.RunEither(script, seed, options); err == nil {
		result.Nondeterministic = result.Digest != digest
	}
	return result, err
}

// Finding takes one of the violations in the result of the last run. For a run that was done elsewhere, a new Runner will do.
func (r *Runner) Finding(result *sim.Result, violation check.Violation) Finding {
	failure, failed := errors.AsType[*confine.Failure](result.DriverError)
	return Finding{
		Violation: violation, Events: result.Trace.Lines(violation.Entries), Stderr: r.stderr(result.Trace, violation),
		Script: r.script, Recording: result.Recording(), Trace: result.Trace, Digest: result.Digest,
		Costly: failed && (failure.Kind == confine.Hang || failure.Kind == confine.Memory),
	}
}

// maxStderrBytes bounds what is kept of a driver that does not bound it itself.
const maxStderrBytes = 16 << 10

// culprit returns the index of the entry that attached the last driver that the violation cites,
// or that was given the violation's request. It is zero if there is none.
func culprit(t *trace.Trace, violation check.Violation) (attachEntry int) {
	attachedAt := map[trace.DriverID]int{}
	for i := 0; len(violation.Entries) > 0 && i <= slices.Max(violation.Entries); i++ {
		var id trace.DriverID
		isCited := slices.Contains(violation.Entries, i)
		switch e := t.Entries[i].Event.(type) {
		case *trace.Attach:
			attachedAt[e.Driver] = i
		case *trace.Dispatch:
			id, isCited = e.Driver, e.Request == violation.Request
		case *trace.Observe:
			id = e.Driver
		case *trace.Propose:
			id = e.Driver
		case *trace.Detach:
			id = e.Driver
		}
		if isCited && id != 0 {
			attachEntry = attachedAt[id]
		}
	}
	return attachEntry
}

// stderr pairs the trace's attachments with the instances from the end, to find the culprit's.
func (r *Runner) stderr(t *trace.Trace, violation check.Violation) string {
	var found driver.Driver
	wanted, instances := culprit(t, violation), r.instances
	for i := len(t.Entries) - 1; i >= wanted && len(instances) > 0; i-- {
		if e, ok := t.Entries[i].Event.(*trace.Attach); ok && r.factories[e.Name] != nil {
			if i == wanted {
				found = instances[len(instances)-1]
			}
			instances = instances[:len(instances)-1]
		}
	}
	if printer, ok := found.(interface{ Stderr() string }); ok {
		text := printer.Stderr()
		return text[max(len(text)-maxStderrBytes, 0):]
	}
	return ""
}

// Save writes a scenario into a folder, and returns its path. The file is named for its contents too,
// so that it never replaces a different finding. With no folder or no scenario, it does nothing.
func Save(dir, name string, script *scenario.Scenario) (path string, err error) {
	if dir == "" || script == nil {
		return "", nil
	}
	text := []byte(script.String())
	path = filepath.Join(dir, fmt.Sprintf("%s-%.3x%s", name, sha256.Sum256(text), scenario.Extension))
	if err := atomicfile.WriteFile(path, text); err != nil {
		return "", fmt.Errorf("writing the scenario %s: %w", name, err)
	}
	return path, nil
}
