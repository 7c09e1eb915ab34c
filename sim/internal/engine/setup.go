package engine

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

var deallocatedContents = [...]trace.Content{
	nvme.DeallocatedUnspecified: trace.Unknown, nvme.DeallocatedZeros: trace.Zeros, nvme.DeallocatedOnes: trace.Ones,
}

// maxLostRaces is the number in rule 11 of the guarantee. It is stated apart from the mediator's own.
const maxLostRaces = 4

// describeSetup tells the checks what the run was set up with. The geometry comes
// from the scenario and not from the adapter, so that a misread Identify shows.
func (e *Engine) describeSetup() {
	g, s := e.geometry, e.settings
	setup := &e.recorder.Trace.Setup
	*setup = trace.Setup{
		Namespace: uint32(e.config.Terms.Namespace), BlockBytes: g.BlockBytes, Capacity: trace.Blocks(g.Blocks),
		MaxTransfer:  trace.Blocks(g.Limit(scenario.Read)),
		MaxZeroes:    trace.Blocks(g.Limit(scenario.WriteZeroes)),
		MaxDiscard:   trace.Blocks(faultybus.Limit(&g, scenario.Discard)),
		AtomicBlocks: trace.Blocks(g.AtomicBlocks), VolatileCache: !g.NoCache,
		Deallocated: deallocatedContents[deallocatedReads[g.Deallocated]], Initial: trace.Zeros,
		Depth: faultybus.Depth(&g, s.Depth), TrustFUA: !s.DistrustFUA,
		TokenLifetime: s.TokenLifetime, CommandTimeout: s.CommandTimeout, Deadline: s.Deadline,
		MaxPending: s.MaxPending, ObservationBudget: s.ObservationBudget, ProposalBudget: s.ProposalBudget, MessageBudget: s.MessageBudget,
		LogSync: logSyncs[s.Log], MaxLostRaces: maxLostRaces,
	}
	if e.config.Drive != nil {
		setup.Initial = trace.Unknown
	}
	if faultybus.LacksOptionalCommands(&g) {
		setup.MaxZeroes, setup.MaxDiscard = 0, 0
	}
	for _, status := range e.config.Spec.ListedStatuses() {
		setup.ListedStatuses = append(setup.ListedStatuses, trace.Status(status))
	}
}
