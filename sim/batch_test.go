package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/shrink"
)

func TestABatchThatCannotHappenSaysWhy(t *testing.T) {
	const two = "driver d1 reference hosted\ndriver d2 reference\nflush r1\nflush r2 by=d2\nflush r3\n"
	for text, why := range map[string]string{
		two + "batch r1 r3":                                                  "its first message is not a proposal",
		two + "observe r1\nbatch r1 r1":                                      "no message about r1 is waiting",
		two + "observe r1\nbatch r1 r2":                                      "not all from one driver",
		two + "observe r1\nfault random-fails\nbatch r1 r3":                  "could stop the mediator",
		"mediator messages=1\n" + two + "observe r1\nbatch r1 r3":            "more messages than a Host takes",
		"mediator log-segment=1\n" + two + "fault log-segment-lost\nrestart": "it never struck",
		two + "fault log-segment-lost":                                       "the log is not a folder",
	} {
		result := run(t, text, sim.Options{})
		require.NotEmpty(t, result.Inconclusive, text)
		require.Contains(t, result.Inconclusive[0], why)
	}
}

// The specification lets one wrong command through among right ones, which needs neither the batch nor the folder.
func TestAFailureInABatchShrinks(t *testing.T) {
	script := parse(t, `mediator log=never log-segment=500 log-cap=2000
read r7 900 8
write r5 100 8
read r3 500 8
write r9 300 8
move r9 set-lba 200
observe r7
observe r5
observe r3
observe r9
batch r7 r5 r9 r3
`)
	options := sim.Options{Spec: corpustest.Spec(t, "iommu-only")}
	result, err := sim.Run(script, options)
	require.NoError(t, err)
	require.Equal(t, "request 9 asked for LBA 300, the device was told 200", result.Broke(check.Refinement).Message)

	short, err := shrink.Scenario(script, options, check.Refinement)
	require.NoError(t, err)
	require.Len(t, short.Steps, 2, short)
	require.Zero(t, short.Mediator)
}
