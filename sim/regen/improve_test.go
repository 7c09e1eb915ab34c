//go:build unix

package regen

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/merger"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/workload"
)

// The second half of testLog starts at this sector, whose digits are nowhere in the first.
const heldBackSector = 777_000_000

func testLog(t *testing.T, requests int) *workload.Workload {
	text := "doorbell-workload 1\n"
	for i := range requests {
		text += fmt.Sprintf("write %d 8 durable\n", i/(requests/2)*heldBackSector+i%(requests/2)*8)
	}
	log, err := workload.Read("log", strings.NewReader(text+"end\n"))
	require.NoError(t, err)
	return log
}

// capped is the merger, with joins of at most so many writes.
type capped struct {
	driver.Driver
	members int
}

func (c capped) Handle(event driver.Event, out driver.Sender) {
	if hello, ok := event.(*driver.Hello); ok {
		hello.MaxMembers[driver.Write] = c.members
	}
	c.Driver.Handle(event, out)
}

// timed takes a driver's file to be two numbers: its most members on the first half of testLog, and on the second.
// It really times that driver, and takes its correctness on trust.
func timed(text string) gateFunc {
	return func(ctx context.Context, config gate.Config) (*gate.Result, error) {
		var members [2]int
		if _, err := fmt.Sscan(text, &members[0], &members[1]); err != nil {
			return passIfGood(text)(ctx, config)
		}
		first, err := config.Workload.AppendStretch(nil, 1)
		if err != nil {
			return nil, err
		}
		config.SpeedOnly = true
		result, err := gate.Run(ctx, func() driver.Driver { return capped{merger.New(), members[first[0].Sector/heldBackSector]} }, config)
		result.Inconclusive, result.Verdict = nil, sim.VerdictOf(len(result.Failures), 0)
		return result, err
	}
}

// improving has a generator that writes one of the drivers in each round, and then no more. It copies all that it is given to its log.
func improving(t *testing.T, drivers ...string) *loop {
	l := testLoop(t, `cat; cd "$DOORBELL_BLUEPRINT"; find . -type f ! -path './helper/*' -exec cat {} +; cat best/driver.wasm | sed 's/^/best: /'
		set -- '' '`+strings.Join(drivers, "' '")+`'; [ $DOORBELL_ROUND -ge $# ] || { shift $DOORBELL_ROUND; echo "$1" >driver/driver.wasm; }`, timed)
	l.Rounds, l.Plan.Improve, l.Workload = 9, "requests-per-second", testLog(t, 256)
	return l
}

func TestTheBestDriverIsKept(t *testing.T) {
	l := improving(t, "1 1", "2 2", "8 8", "4 4", "broken")
	result := mustRun(t, l)
	require.Equal(t, []Outcome{NoGain, Qualified, Passed, Qualified, FailedGate, Unchanged}, outcomesOf(result), textOf(t, result))
	assert.Equal(t, "8 8\n", texttest.ReadFile(t, result.Accepted.Path))
	gain := result.Accepted.Gain
	assert.Equal(t, "reference", gain.Baseline)
	assert.InDelta(t, 8, gain.Times, 1)
	assert.Equal(t, gain.Value/gain.BaselineValue, gain.Times)
	assert.Equal(t, l.heldBack.SHA256(), result.Rounds[2].Gate.Settings.WorkloadSHA256)
	assert.Contains(t, textOf(t, result), "held back  requests-per-second is ")

	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-02", feedbackFile), "and the plan needs 1.01 times")
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-05", feedbackFile), "The best driver so far is that of round 3")
	assert.Contains(t, texttest.ReadFile(t, l.OutDir, "round-05", logFile), "best: 8 8")
	for _, round := range result.Rounds {
		given := texttest.ReadFile(t, round.Folder, logFile)
		assert.True(t, strings.Contains(given, "write 1016 8 durable\nend\n"), "round %d lacks the first half", round.Number)
		assert.False(t, strings.Contains(given, fmt.Sprint(heldBackSector/1000)), "round %d saw the second half", round.Number)
	}
}

func TestADriverThatFitsOnlyWhatItSawIsRefused(t *testing.T) {
	result := mustRun(t, improving(t, "16 1"))
	assert.Equal(t, []Outcome{FailedHeldBack, Unchanged}, outcomesOf(result))
	assert.Equal(t, sim.Violation, result.Verdict)
	assert.Contains(t, result.Message, "none held up on the part of the workload that was held back")
	assert.Greater(t, result.Rounds[0].Gain.Times, 8.0)
	assert.InDelta(t, 1, result.Rounds[0].HeldBack.Times, 0.01)

	result = mustRun(t, improving(t, "4 4", "16 1"))
	assert.Equal(t, []Outcome{Passed, FailedHeldBack, Unchanged}, outcomesOf(result))

	l := improving(t, "16 2")
	require.NoError(t, l.Plan.Bounds.Speed.Set("min-speedup", "3"))
	assert.Contains(t, mustRun(t, l).Rounds[0].Message, "bound: speed: speedup", "the bounds hold there too")
}

func TestAGainIsOverTheLastAcceptedDriver(t *testing.T) {
	first := improving(t, "4 4")
	mustRun(t, first)

	l := improving(t, "2 2", "6 6", "16 16")
	l.Plan.Improve, l.Plan.MinGain = "mean-latency", 2
	require.NoError(t, l.Follow(first.OutDir))
	result := mustRun(t, l)
	require.Equal(t, []Outcome{NoGain, NoGain, Passed, Unchanged}, outcomesOf(result), textOf(t, result))
	assert.Equal(t, Qualified, result.Previous.Outcome)
	assert.Equal(t, "previous", result.Accepted.Gain.Baseline)
	assert.Less(t, result.Rounds[0].Gain.Times, 1.0, "though it beats the reference")
	assert.Less(t, result.Accepted.Gain.Value, result.Accepted.Gain.BaselineValue/2)
	assert.Regexp(t, `(?s)The baseline is the last accepted driver.*where the mean latency went +this driver +reference +baseline`,
		texttest.ReadFile(t, l.OutDir, "round-02", feedbackFile))
}

func TestAFigureThatIsNotMeasuredAcceptsNothing(t *testing.T) {
	l := improving(t, "8 8")
	l.Rounds, l.Plan.Improve = 1, "fuel-per-request"
	result := mustRun(t, l)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Equal(t, "fuel-per-request was not measured, since only a wasm module has fuel", result.Rounds[0].Message)
}

func TestImprovingNeedsEnoughOfAWorkload(t *testing.T) {
	b, out := Blueprint{Plan: Plan{Improve: "p99-latency"}}, filepath.Join(t.TempDir(), "out")
	assert.ErrorContains(t, b.Write(out), "give --workload")
	b.Workload = testLog(t, 254)
	assert.ErrorContains(t, b.Write(out), "needs at least 256")
	b.Workload, b.Plan.Improve = testLog(t, 256), "read-p99-latency"
	assert.ErrorContains(t, b.Write(out), "each half of the workload needs a read")
	assert.NoDirExists(t, out)
}

func TestTheHalvesOfAWorkloadMakeTheWhole(t *testing.T) {
	text := func(w *workload.Workload) string {
		var file strings.Builder
		require.NoError(t, w.Write(&file))
		return file.String()
	}
	b := Blueprint{Plan: Plan{Improve: "p99-latency"}, Workload: testLog(t, 1001)}
	shown, heldBack, err := b.halves()
	require.NoError(t, err)
	assert.EqualValues(t, 500, shown.Requests())
	assert.Equal(t, text(b.Workload), strings.Replace(text(shown)+text(heldBack), "end\ndoorbell-workload 1\n", "", 1))
}

func TestAnEarlierBlueprintDoesNotGiveAwayWhatIsHeldBack(t *testing.T) {
	first := improving(t, "4 4")
	first.Plan.Improve = ""
	l := improving(t, "8 8")
	mustRun(t, first)
	require.Contains(t, texttest.ReadFile(t, first.OutDir, blueprintFolder, sampleFile), fmt.Sprint(heldBackSector))
	require.NoError(t, l.Follow(first.OutDir))
	given := texttest.ReadFile(t, mustRun(t, l).Rounds[0].Folder, logFile)
	assert.False(t, strings.Contains(given, fmt.Sprint(heldBackSector/1000)))
	assert.Equal(t, 1, strings.Count(given, `"workload_summary"`))
}

func TestARewriteMustStillBeatTheLastAcceptedDriver(t *testing.T) {
	first := improving(t, "8 8")
	mustRun(t, first)
	l := improving(t, "4 4")
	l.Rounds, l.FromScratch = 1, true
	require.NoError(t, l.Follow(first.OutDir))
	result := mustRun(t, l)
	assert.Equal(t, []Outcome{NoGain}, outcomesOf(result))
	assert.False(t, strings.Contains(texttest.ReadFile(t, result.Rounds[0].Folder, logFile), "8 8\n"), "the generator saw the old driver")
	assert.Equal(t, "8 8\n", string(after(t, l, "", nil).carried()[moduleFile]))
}
