package gate

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// DefaultSoak is how many requests one instance gets unless told otherwise. It is more than 16 bits can count.
	DefaultSoak = 70_000
	maxSoak     = scenario.MaxRequestID
	// maxReplayed is the most requests of a soak that fit in a scenario file.
	maxReplayed = 140_000
)

// soaks returns the cases that age a driver. Only the first grows with the setting.
func soaks(c *Config) []testCase {
	return []testCase{
		{name: "the soak", special: func(w *worker, test testCase) *outcome { return w.soak(test, varied, c.Soak) }},
		{name: "the soak under sustained load", special: func(w *worker, test testCase) *outcome { return w.soak(test, sustained, min(c.Soak, DefaultSoak)) }},
	}
}

// soak ages one instance of the driver. If its memory grows, longer soaks tell a leak from a cache that is still
// filling. They are not counted, since an executable's memory differs from one run to the next.
func (w *worker) soak(c testCase, l life, requests uint64) *outcome {
	o, memory := w.soakFor(c, l, requests)
	for o.err == nil && len(o.findings) == 0 && memory.isGrowing() {
		if memory.isLeak() {
			o.findings = []finding{unreplayed(c, memory.failure(), check.BlameDriver)}
		} else if requests == maxSoak {
			break
		} else {
			requests = min(max(3*requests, leakFrom), maxSoak)
			var longer *outcome
			longer, memory = w.soakFor(c, l, requests)
			o.err, o.findings = longer.err, longer.findings
		}
	}
	return o
}

func (w *worker) soakFor(c testCase, l life, requests uint64) (*outcome, *growth) {
	a, memory := newAger(w.config, l, requests), &growth{requests: requests, freesAtOnce: w.subject.freesAtOnce}
	// That check would keep gigabytes about the blocks. Each command is still checked against its request, which is all that a driver decides.
	options := w.options
	w.drivers, options.Checks.SkipLinearizability = nil, true
	result, err := new(sim.Simulator).RunSteps(a.setting, func(yield func(*scenario.Step) bool) {
		for round := a.next(); round != nil && w.ctx.Err() == nil; round = a.next() {
			for i := range round {
				if !yield(&round[i]) {
					return
				}
			}
			memory.sample(uint64(a.made), w.drivers[0])
		}
	}, options)
	if err != nil {
		return &outcome{err: err}, memory
	}
	stderr := w.drivers[0].Stderr()
	w.finishRun(result)
	o := w.outcomeOf(c, result)
	if got := o.work.reached.MostRequests; len(result.Violations) == 0 && got < requests {
		o.inconclusive = append(o.inconclusive, fmt.Sprintf("it ended after only %s", words.Plural(got, "request")))
	}
	if len(result.Violations) > 0 {
		v := result.Violations[0]
		found := finding{Finding: minimize.Finding{Violation: v, Events: []string{}, Stderr: stderr}, foundIn: c.name}
		found.takeDetails(w.check)
		o.findings = w.replaySoak(c, l, found)
	}
	return o, memory
}

// replaySoak runs the end of a soak that has failed as a scenario, and if that is not enough, ever more of it.
func (w *worker) replaySoak(c testCase, l life, found finding) []finding {
	last := uint64(found.latest)
	for reach := uint64(1); reach <= maxReplayed && w.ctx.Err() == nil; reach = min(64*reach, max(last, reach+1)) {
		script := soakScenario(w.config, l, last-min(reach, last), last)
		again := w.runOnce(testCase{name: c.name, script: script})
		if slices.ContainsFunc(again.findings, func(f finding) bool { return f.Check == found.Check }) {
			return again.findings
		}
		if reach >= last || found.details.Check == Check(confine.Memory) { // what one round does not show is a leak, which needs them all
			break
		}
	}
	return []finding{found}
}

// soakScenario returns the rounds of a soak that hold the requests after the first, up to the last.
func soakScenario(c *Config, l life, first, last uint64) *scenario.Scenario {
	a := newAger(c, l, last)
	script, leftOut := a.setting, scenario.RequestID(0)
	for round := a.next(); round != nil; round = a.next() {
		if uint64(a.made) > first {
			script.Steps = append(script.Steps, round...)
		} else {
			script.Mediator.Clock, leftOut = a.waited, a.made
		}
	}
	script.Steps = slices.DeleteFunc(script.Steps, func(step scenario.Step) bool { return step.Request != 0 && step.Request <= leftOut })
	return script
}

// unreplayed is a finding that has no scenario.
func unreplayed(c testCase, f Failure, blame check.Blame) finding {
	violation := check.Violation{Check: check.Name(f.cause()), Blame: blame, Message: f.Message}
	return finding{Finding: minimize.Finding{Violation: violation, Events: []string{}}, details: f, foundIn: c.name}
}
