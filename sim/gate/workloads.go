package gate

import (
	"cmp"
	"path"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/internal/schedule"
	"github.com/doorbell/doorbell/sim/internal/specs"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

func oneDriver() []scenario.Driver { return []scenario.Driver{{ID: 1, Name: driverName}} }

var readCorpus = sync.OnceValues(func() ([]*scenario.Scenario, error) { return scenario.ReadFS(corpus.FS(), "corpus") })

// corpusWorkloads returns the corpus's scenarios as the gated driver would meet them, each once.
func corpusWorkloads(c *Config) (workloads []*scenario.Scenario, err error) {
	scripts, err := readCorpus()
	seen := map[string]bool{}
	for _, script := range scripts {
		if !c.joins && (script.Mediator.Members > 1 || path.Base(path.Dir(script.File)) == "joins") {
			continue
		}
		if script = c.fit(forGatedDriver(script)); script == nil {
			continue
		}
		if text := script.String(); !seen[text] {
			seen[text], workloads = true, append(workloads, script)
		}
	}
	return workloads, err
}

// adoptScenariosSpec settles on one specification, since a result records one.
func (c *Config) adoptScenariosSpec() (err error) {
	if c.Spec != nil || len(c.Scenarios) == 0 {
		return nil
	}
	first := c.Scenarios[0]
	for _, script := range c.Scenarios {
		if script.Spec != first.Spec {
			return script.Errorf(0, "its specification is not that of %s; gate them apart, or give one for all", first.File)
		}
	}
	if first.Spec != "" {
		c.Spec, err = spec.Compile("the specification in "+first.File, []byte(first.Spec))
	}
	return err
}

// forGatedDriver makes every driver of a scenario the gated one, and keeps the requests, the faults
// and the order of events. It drops hostile moves, the device's lies, forfeits and expectations. In a
// scenario of the gate's own, the built-in drivers stay, since the gated one is to inherit their work or lose some to them.
func forGatedDriver(script *scenario.Scenario) *scenario.Scenario {
	adapted := &scenario.Scenario{File: script.File, Device: script.Device, Mediator: withBudgets(script.Mediator), Skips: script.Skips}
	isOwn := slices.ContainsFunc(script.Drivers, func(d scenario.Driver) bool { return d.Name == driverName }) ||
		slices.ContainsFunc(script.Steps, func(step scenario.Step) bool { return step.Verb == scenario.Replace && step.Name == driverName })
	for _, d := range script.DriversOrDefault() {
		if !isOwn || !slices.Contains(sim.Drivers(), d.Name) {
			d.Name, d.Fallback = driverName, false
		}
		adapted.Drivers = append(adapted.Drivers, scenario.Driver{ID: d.ID, Name: d.Name, Fallback: d.Fallback})
	}
	for _, step := range script.Steps {
		lies := step.Verb == scenario.Fault && slices.Contains(sim.Lies(), step.Name)
		forfeits := step.Verb == scenario.Fault && step.Name == "forfeit" // whose refusals would read as a spent budget
		if lies || forfeits || step.Again || step.Verb == scenario.Move || step.Verb == scenario.Join || step.Verb == scenario.Expect {
			continue
		}
		if step.Token = 0; step.Verb == scenario.Replace {
			step.Name = driverName
		}
		adapted.Steps = append(adapted.Steps, step)
	}
	return adapted
}

// suitsBuiltIns reports whether the built-in drivers may begin a request. Another specification could forbid their choices.
func (c *Config) suitsBuiltIns() bool { return specs.MeansNVMe(c.Spec) }

// withBudgets gives a driver the budgets that it is promised.
func withBudgets(m scenario.Mediator) scenario.Mediator {
	limits := mediator.DefaultLimits()
	m.ObservationBudget, m.ProposalBudget, m.MessageBudget = limits.ObservationBudget, limits.ProposalBudget, limits.MessageBudget
	return m
}

// fit moves a scenario to the profile's device, and leaves out the requests that the device or
// the specification has no room for, with their steps. It returns nil if no request is left.
// Unless the scenario sets a limit of its own, it offers joins to a driver that can make them.
func (c *Config) fit(script *scenario.Scenario) *scenario.Scenario {
	script.Mediator.Members = cmp.Or(script.Mediator.Members, c.members())
	if c.Profile != nil {
		scatter, namespace := script.Device.Scatter, script.Device.Namespace
		script.Device = c.Profile.Device
		script.Device.Line, script.Device.Scatter, script.Device.Namespace = 0, scatter, namespace
		script.Mediator.DistrustFUA = script.Mediator.DistrustFUA || c.Profile.DistrustFUA
	}
	keepRequests(script, func(request scenario.Step) bool { return c.allows(script.Device, request) })
	if !slices.ContainsFunc(script.Steps, func(step scenario.Step) bool { return step.Verb.Submits() }) {
		return nil
	}
	return script
}

// keepRequests leaves out the other requests, with their steps.
func keepRequests(script *scenario.Scenario, stays func(request scenario.Step) bool) {
	unfit := map[scenario.RequestID]bool{}
	for _, step := range script.Steps {
		if step.Verb.Submits() && !stays(step) {
			unfit[step.Request] = true
		}
	}
	script.Steps = schedule.WithoutRequests(script.Steps, func(id scenario.RequestID) bool { return unfit[id] })
}

// maxPieces keeps a request that was meant for a device with high limits from taking for ever on another.
const maxPieces = 4096

func (c *Config) allows(device scenario.Device, request scenario.Step) bool {
	device, usage := device.Filled(), generate.VocabularyOf(c.Spec, c.Profile)[request.Verb]
	limit := faultybus.Limit(&device, request.Verb)
	switch {
	case !usage.Covers(request.Durable):
		return false
	case request.Blocks > limit && !usage.Pieces, request.Blocks > limit*maxPieces:
		return false
	case (request.Verb == scenario.Read || request.Verb == scenario.Write) && request.Blocks*uint64(device.BlockBytes) > scenario.MaxBufferBytes:
		return false
	}
	return request.LBA+request.Blocks <= device.Blocks
}
