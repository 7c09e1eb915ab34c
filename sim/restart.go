package sim

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// ensureUp starts a mediator if there is none, again and again if crashes wait in its way.
func (w *world) ensureUp() {
	for w.mediator == nil && !w.over {
		w.guard(w.restart)
	}
}

func (w *world) restart() {
	if !w.reopen(w.options.Spec) {
		return
	}
	if w.needsAudit {
		w.needsAudit = false
		w.auditAfterCut()
	}
}

// reopen replaces the mediator, if any, with one that enforces the specification.
func (w *world) reopen(enforced *spec.Spec) bool {
	if w.mediator != nil {
		w.recorder.Add(&trace.Crash{Point: "restart"})
		w.bury()
	}
	w.forgetNews()
	m, err := w.open(enforced)
	if err != nil {
		// An operator would mend what is broken, and try once more.
		w.coverage.reach(pathStartFailed)
		w.mend()
		w.log.mend()
		m, err = w.open(enforced)
	}
	if err == nil {
		err = w.releaseOrphans()
	}
	if err != nil {
		w.over = true
		return false
	}
	w.returnBuffers()
	w.mediator = m
	w.introduceDrivers()
	return true
}

// releaseOrphans is the harness's own work, which no fault strikes.
func (w *world) releaseOrphans() error {
	defer func(was bool) { w.quiet = was }(w.quiet)
	w.quiet, w.mishaps.unmapFailed = true, false
	return w.tap.ReleaseOrphans()
}

func (w *world) open(enforced *spec.Spec) (*mediator.Mediator, error) {
	s := w.settings
	config := mediator.Config{
		Bus: &w.tap, Clock: (*clock)(w), Random: (*randomSource)(w), Log: w.log.open(), Spec: enforced,
		Namespace: w.terms.Namespace, DistrustFUA: s.DistrustFUA,
		Limits: mediator.Limits{
			Depth: s.Depth, MaxPending: s.MaxPending,
			TokenLifetime: s.TokenLifetime, CommandTimeout: s.CommandTimeout, Deadline: s.Deadline, TickInterval: s.TickInterval,
			ObservationBudget: s.ObservationBudget, ProposalBudget: s.ProposalBudget, MessageBudget: s.MessageBudget,
		},
	}
	// A host leaves out what is the default.
	if config.Namespace == 1 {
		config.Namespace = 0
	}
	if config.TokenLifetime == mediator.DefaultLimits().TokenLifetime {
		config.TokenLifetime = 0
	}
	if enforced == spec.NVMe() {
		config.Spec = nil
	}
	w.misconfigure(&config)
	m, err := mediator.Open(config)
	if err != nil {
		w.recorder.Add(&trace.StartFailed{Cause: err.Error()})
		w.noteError(err)
		w.tap.Orphan()
	}
	return m, err
}

func (w *world) introduceDrivers() {
	start := new(trace.Start)
	for _, intent := range w.mediator.InDoubt() {
		start.InDoubt = append(start.InDoubt, intent.Sequence)
		w.requests.labelled(driver.RequestID(intent.Request)).inDoubt = true
		w.coverage.reach(pathInDoubt)
	}
	w.recorder.Add(start)
	for _, g := range w.guests {
		switch {
		case g.successor != nil:
		case g.fallback:
			g.attach(w.mediator.AttachFallback())
		default:
			g.attach(w.mediator.Attach())
		}
	}
	w.drain()
	start.ListPages = cloneListPages[trace.IOVA](w.guests[0].heir().hello.ListPages)
}

var deallocatedContents = [...]trace.Content{
	nvme.DeallocatedUnspecified: trace.Unknown, nvme.DeallocatedZeros: trace.Zeros, nvme.DeallocatedOnes: trace.Ones,
}

// maxLostRaces is the number in rule 11 of the guarantee. It is stated apart from the mediator's own.
const maxLostRaces = 4

// describeSetup tells the checks what the run was set up with. The geometry comes
// from the scenario and not from the adapter, so that a misread Identify shows.
func (w *world) describeSetup() {
	g, s := w.geometry, w.settings
	setup := &w.recorder.Trace.Setup
	*setup = trace.Setup{
		Namespace: uint32(w.terms.Namespace), BlockBytes: g.BlockBytes, Capacity: trace.Blocks(g.Blocks),
		MaxTransfer:  trace.Blocks(g.Limit(scenario.Read)),
		MaxZeroes:    trace.Blocks(g.Limit(scenario.WriteZeroes)),
		MaxDiscard:   trace.Blocks(faultybus.Limit(&g, scenario.Discard)),
		AtomicBlocks: trace.Blocks(g.AtomicBlocks), VolatileCache: !g.NoCache,
		Deallocated: deallocatedContents[deallocatedReads[g.Deallocated]], Initial: w.initial,
		Depth: faultybus.Depth(&g, s.Depth), TrustFUA: !s.DistrustFUA,
		TokenLifetime: s.TokenLifetime, CommandTimeout: s.CommandTimeout, Deadline: s.Deadline,
		MaxPending: s.MaxPending, ObservationBudget: s.ObservationBudget, ProposalBudget: s.ProposalBudget, MessageBudget: s.MessageBudget,
		LogSync: logSyncs[s.Log], MaxLostRaces: maxLostRaces,
	}
	if faultybus.LacksOptionalCommands(&g) {
		setup.MaxZeroes, setup.MaxDiscard = 0, 0
	}
	for _, status := range w.options.Spec.ListedStatuses() {
		setup.ListedStatuses = append(setup.ListedStatuses, trace.Status(status))
	}
}
