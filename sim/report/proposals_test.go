package report

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestVerdictsAndCommandsAreTracedToTheirProposals(t *testing.T) {
	var run trace.Trace
	for _, event := range []trace.Event{
		0: &trace.Propose{Label: 1}, &trace.Doorbell{}, &trace.Verdict{},
		3: &trace.Batch{Proposals: 3}, &trace.Propose{Label: 2}, &trace.Propose{Label: 3}, &trace.Propose{Label: 4},
		7: &trace.Doorbell{}, &trace.Doorbell{}, &trace.Verdict{}, &trace.Verdict{Reason: trace.Stale}, &trace.Verdict{},
		12: &trace.Batch{Proposals: 2}, &trace.Propose{Label: 5}, &trace.Propose{Label: 6}, &trace.Doorbell{}, &trace.Crash{},
	} {
		run.Add(0, event)
	}
	for doorbell, label := range map[int]trace.RequestID{1: 1, 7: 2, 8: 4} {
		require.Equal(t, label, proposalOf(&run, doorbell).Label)
	}
	for proposal, reason := range map[int]trace.Reason{0: trace.Accepted, 4: trace.Accepted, 5: trace.Stale, 6: trace.Accepted} {
		require.Equal(t, reason, verdictOn(&run, proposal).Reason)
	}
	require.Nil(t, proposalOf(&run, 15))
	require.Nil(t, verdictOn(&run, 13))
}
