package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
)

func workloadOf(t *testing.T, requests ...string) *workload.Workload {
	w, err := workload.Read("w", strings.NewReader("doorbell-workload 1\n"+strings.Join(requests, "\n")+"\nend\n"))
	require.NoError(t, err)
	return w
}

// played returns a passing seed's requests, in sectors, having checked that they replay with no workload.
func played(t *testing.T, simulator *testSimulator, seed uint64, options sim.Options) (requests []string, counts workload.Played) {
	result := simulator.runSeed(seed, options)
	requirePass(t, result, "seed %d", seed)
	script := simulator.scenario(seed, options)
	simulator.requireReplay(result, script.String(), "seed %d", seed)

	perBlock := uint64(script.Device.Filled().BlockBytes / workload.SectorBytes)
	for _, step := range script.Steps {
		if step.Verb.Submits() {
			requests = append(requests, workload.Request{Verb: step.Verb, Sector: step.LBA * perBlock, Sectors: step.Blocks * perBlock, Durable: step.Durable}.String())
		}
	}
	return requests, result.Played
}

func TestEveryDrawnDevicePlaysAWorkloadAsItWasRecorded(t *testing.T) {
	t.Parallel()
	simulator := newSimulator(t)
	for _, requests := range [][]string{
		{"write 0 8 durable", "read 0 264", "flush", "discard 8 1099511627776", "write-zeroes 8 4096", "write 281474976710648 8"},
		{"write 3 1", "read 0 8", "write-zeroes 2 2 durable"},
	} {
		options := sim.Options{Workload: workloadOf(t, requests...)}
		for seed := range testenv.Scale[uint64](30, 600) {
			got, counts := played(t, simulator, seed, options)
			require.Equal(t, requests, got, "seed %d", seed)
			require.Equal(t, workload.Played{Requests: uint64(len(requests))}, counts)
		}
	}
}

func TestTheLongestRequestsRaiseNoFalseAlarm(t *testing.T) {
	t.Parallel()
	options := sim.Options{Workload: workloadOf(t, "discard 0 281474976710656", "write 8 8192", "read 0 8192")}
	simulator := newSimulator(t)
	for seed := range testenv.Scale[uint64](4, 80) {
		_, counts := played(t, simulator, seed, options)
		require.Equal(t, uint64(3), counts.Requests)
	}
}

func TestASeedPlaysItsOwnStretch(t *testing.T) {
	var requests []string
	for sector := range 258 {
		requests = append(requests, fmt.Sprint("read ", sector, " 1"))
	}
	options := sim.Options{Workload: workloadOf(t, requests...), Shape: sim.Shape{Requests: 9}}
	for seed, want := range map[uint64][]string{1: requests[:256], 2: requests[256:], 4: requests[256:]} {
		got, _ := played(t, newSimulator(t), seed, options)
		require.Equal(t, want, got)
	}
}

func TestAGivenDeviceHasTheWorkloadFoldedAndCut(t *testing.T) {
	profile := &scenario.Profile{Device: scenario.Device{Blocks: 1000, TransferPages: 2, DiscardBlocks: 1000}}
	options := sim.Options{Profile: profile, Workload: workloadOf(t, "write 992 8", "read 3016 8", "read 1996 8", "discard 5 7000", "write 0 300 durable")}
	got, counts := played(t, newSimulator(t), 1, options)
	require.Equal(t, []string{
		"write 992 8", "read 16 8", "read 992 8", "discard 0 1000", "write 0 128 durable", "write 128 128 durable", "write 256 44 durable",
	}, got)
	require.Equal(t, workload.Played{Requests: 5, Folded: 3}, counts)
}

func TestAWorkloadThatCannotBePlayedIsRefusedWithItsLine(t *testing.T) {
	w := workloadOf(t, "write 0 8", "read 8 8", "write 9 1", "write 17 1", "discard 0 8000000")
	on := func(device scenario.Device) *scenario.Profile { return &scenario.Profile{Device: device} }
	for message, options := range map[string]sim.Options{
		"w:3: read 8 8: the specification defines no such request": {Spec: corpustest.Spec(t, "write-only")},
		"w:4: write 9 1: it is not aligned to the device's blocks": {Profile: on(scenario.Device{BlockBytes: 4096})},
		"w:6: discard 0 8000000: the device has no such command":   {Profile: &scenario.Profile{NoDiscard: true}},
		"discard 0 8000000: the device has no such command":        {Profile: on(scenario.Device{Variant: "no-optional"})},
		"takes a run past 16384 requests":                          {Profile: on(scenario.Device{DiscardBlocks: 1})},
	} {
		options.Workload = w
		_, err := sim.RunSeed(1, options)
		require.ErrorContains(t, err, message)
	}
	_, err := sim.RunSeed(1, sim.Options{Workload: new(workload.Workload)})
	require.Error(t, err)
}
