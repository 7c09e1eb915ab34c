package sim_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// numbered repeats format count times, with a request number from 1 and an LBA blocksApart further each time.
func numbered(count, blocksApart int, format string) string {
	var text strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&text, format, i, i*blocksApart)
	}
	return text.String()
}

func allocatedBytes(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALongRequestIsNoLivelock(t *testing.T) {
	result := run(t, "device blocks=8388608 zeroes-pages=16\nwrite-zeroes r1 0 8388608\n", sim.Options{})
	requirePass(t, result)
	assert.GreaterOrEqual(t, result.Coverage.Commands, uint64(1<<16))
}

func TestARequestWithNoEndInSightIsInconclusive(t *testing.T) {
	testenv.NeedLong(t)
	result := run(t, "device blocks=1000000000 zeroes-pages=2\nwrite-zeroes r1 0 1000000000\n", sim.Options{})
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Contains(t, strings.Join(result.Inconclusive, "\n"), "at the limit of 1048576 steps")
}

func TestTheSpentBudgetIsNamed(t *testing.T) {
	broken := run(t, "mediator max-pending=256 messages=64\n"+numbered(256, 8, "write r%d %d 1\n"), sim.Options{}).Broke(check.Progress)
	require.NotNil(t, broken)
	assert.Contains(t, broken.Message, "the message budget of 64")
}

const cutAfterWrite = "write r%[1]d %[2]d 8\nfinish r%[1]d\npower-cut\nrestart\n"

func TestTooManyInterruptionsAreRefused(t *testing.T) {
	for steps, line := range map[string]int{numbered(257, 8, cutAfterWrite): 1028, strings.Repeat("crash\nrestart\n", 257): 514} {
		_, err := sim.Run(parse(t, steps), sim.Options{})
		assert.ErrorContains(t, err, fmt.Sprintf("test:%d: a scenario may have at most 256 crashes and power cuts", line))
	}
}

func TestTheTraceGrowsInStepWithPowerCuts(t *testing.T) {
	entries := func(cuts int) float64 {
		result := run(t, numbered(cuts, 1000, cutAfterWrite), sim.Options{})
		requirePass(t, result)
		return float64(len(result.Trace.Entries))
	}
	assert.Less(t, entries(256)/entries(64), 4.0)
}

// After many cuts only what is new is read back at once, so this loss is left for the last read-back to find.
func TestALossIsFoundAfterManyPowerCuts(t *testing.T) {
	for _, lossAt := range []int{3, 30} {
		steps := numbered(lossAt, 8, cutAfterWrite) + "fault r100 drop-write\nwrite r100 5000 8 durable\nfinish r100\n" + strings.Repeat("power-cut\nrestart\n", 20)
		assert.Equal(t, sim.Violation, run(t, steps, sim.Options{}).Verdict, lossAt)
	}
}

func TestTooMuchPendingIsRefusedBeforeItIsAllocated(t *testing.T) {
	var result *sim.Result
	allocated := allocatedBytes(func() {
		result = run(t, "device blocks=100000000\n"+numbered(33, 1<<16, "write r%d %d 65536\n"), sim.Options{})
	})
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Regexp(t, "test:35: .*over the limit of 1 GiB", result.Inconclusive[0])
	assert.Less(t, allocated, uint64(64<<20))
	assert.Empty(t, eventsOf[*trace.Submit](result.Trace))
}

func TestAPendingBufferOfManySegmentsIsNoGrowth(t *testing.T) {
	var steps strings.Builder
	for i := 1; i <= 270; i++ {
		if fmt.Fprintf(&steps, "write r%d %d 1\nfinish r%[1]d\n", i, i); i == 130 {
			steps.WriteString("write r1000 1000 16384 scatter split=1\n")
		}
	}
	requirePass(t, run(t, steps.String(), sim.Options{}))
}
