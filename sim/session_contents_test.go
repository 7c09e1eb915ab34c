package sim_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// randomSession does 40 windows of overlapping requests on few blocks and with few values, with crashes,
// power cuts, faults and moves, and then reads back. It returns the violations.
func randomSession(t *testing.T, seed uint64, lie string) (violations []check.Violation, read sim.BlocksRead) {
	source := choice.Seed(seed)
	setting := scenario.Scenario{Device: scenario.Device{
		Blocks: 48, TransferPages: 2, NoCache: lie == "" && source.OneIn(8), Deallocated: choice.Pick(&source, "zeros", "ones", "either"),
	}, Mediator: scenario.Mediator{DistrustFUA: lie == "" && source.OneIn(4)}}
	session, err := sim.OpenSession(setting, sim.Options{Lie: lie}, [32]byte{})
	require.NoError(t, err)
	defer session.Close()
	keep := func(window *sim.Result, err error) {
		require.NoError(t, err, "seed %d", seed)
		violations = append(violations, window.Violations...)
	}
	for range 40 {
		var calls []sim.Call
		if session.Err() != nil {
			calls = append(calls, sim.Call{Step: scenario.Step{Verb: scenario.Crash}})
		}
		for range choice.Pick(&source, 1, 1, 2, 6) {
			calls = append(calls, randomCall(&source, lie))
		}
		keep(session.Do(calls))
	}
	// These writes bring on the crashes that are still armed.
	for range 100 {
		keep(session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.PowerCut}}, {Step: scenario.Step{Verb: scenario.WriteZeroes, LBA: 47, Blocks: 1}}}))
		if last, err := session.ReadBack(); err != nil || last.Trace != nil {
			keep(last, err)
			break
		}
	}
	return violations, session.BlocksRead()
}

func randomCall(s *choice.Source, lie string) (call sim.Call) {
	if s.OneIn(8) {
		call.Step = scenario.Step{Verb: scenario.Crash, Name: choice.Pick(s, "", "any", "after-doorbell", "before-reply")}
		if call.Step.Name != "" {
			call.Step.Skip = s.Between(0, 3)
		}
		if s.OneIn(2) {
			call.Step.Verb, call.Step.Keep, call.Step.Tear = scenario.PowerCut, choice.Pick(s, 0, s.Uint64()), s.Uint64()
		}
		return call
	}
	verb := choice.Pick(s, scenario.Read, scenario.Read, scenario.Write, scenario.Write, scenario.Flush, scenario.WriteZeroes, scenario.Discard)
	if call.Step.Verb = verb; verb != scenario.Flush {
		call.Step.LBA, call.Step.Blocks = s.Below(28), 1+s.Below(choice.Pick[uint64](s, 4, 20))
		call.Step.Durable = (verb == scenario.Write || verb == scenario.WriteZeroes) && s.OneIn(3)
	}
	for i := uint64(0); i < call.Step.Blocks && (verb == scenario.Read || verb == scenario.Write); i++ {
		call.Data = append(call.Data, bytes.Repeat([]byte{choice.Pick[byte](s, 0, 0xff, 1, 2, 3, 4, 5, 6)}, 512)...)
	}
	switch {
	case lie != "":
	case s.OneIn(10):
		call.Ambushes = []scenario.Step{{Verb: scenario.Fault, Name: choice.Pick(s, "error", "pattern", "hang", "run-late", "lose-completion"), Argument: s.Uint64()}}
	case s.OneIn(10):
		call.Ambushes = []scenario.Step{{Verb: scenario.Move, Name: choice.Pick(s, adversary.Moves()...).String()}}
	}
	return call
}

func TestASessionRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	var judged, unjudged uint64
	for seed := range testenv.Scale[uint64](150, 1000) {
		violations, read := randomSession(t, seed, "")
		require.Empty(t, violations, "seed %d", seed)
		judged, unjudged = judged+read.Judged, unjudged+read.Unjudged
	}
	assert.Greater(t, judged, unjudged, "even with so many crashes, most reads are judged")
}

func TestASessionCatchesEveryLie(t *testing.T) {
	t.Parallel()
	for _, lie := range sim.Lies() {
		caught := 0
		for seed := range uint64(20) {
			violations, _ := randomSession(t, seed, lie)
			for _, v := range violations {
				require.Equal(t, [2]string{string(sim.Contents), string(check.BlameDevice)}, [2]string{string(v.Check), string(v.Blame)}, "%s, seed %d: %s", lie, seed, v.Message)
			}
			caught += min(len(violations), 1)
		}
		assert.GreaterOrEqual(t, caught, 5, lie)
	}
}

func TestASessionReadsBackWhatNobodyRead(t *testing.T) {
	session, err := sim.OpenSession(scenario.Scenario{Device: scenario.Device{Blocks: 1 << 40, Deallocated: "ones"}}, sim.Options{}, [32]byte{})
	require.NoError(t, err)
	expect := func(want sim.Verdict) func(*sim.Result, error) {
		return func(window *sim.Result, err error) {
			t.Helper()
			require.NoError(t, err)
			require.Equal(t, want, window.Verdict, "%v %v", window.Violations, window.Inconclusive)
		}
	}
	expect(sim.Inconclusive)(session.ReadBack())

	write := sim.Call{Step: scenario.Step{Verb: scenario.Write, LBA: 1 << 33, Blocks: 1}, Data: bytes.Repeat([]byte{7}, 512)}
	expect(sim.Pass)(session.Do([]sim.Call{write}))
	// So long a discard is not followed block by block.
	expect(sim.Pass)(session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Discard, LBA: 5, Blocks: 1 << 34}}}))
	expect(sim.Pass)(session.ReadBack())

	write.Ambushes = []scenario.Step{{Verb: scenario.Fault, Name: "drop-write"}}
	write.Step.LBA = 1 << 39
	expect(sim.Pass)(session.Do([]sim.Call{write}))
	expect(sim.Pass)(session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Fault, Name: "close"}}}))
	require.Error(t, session.Err())
	expect(sim.Violation)(session.ReadBack())

	session, err = sim.OpenSession(scenario.Scenario{}, sim.Options{}, [32]byte{})
	require.NoError(t, err)
	write.Ambushes, write.Step.LBA = nil, 0
	expect(sim.Pass)(session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Crash, Name: "mid-append"}}, write}))
	expect(sim.Inconclusive)(session.ReadBack())
}

func TestACallThatACrashCutsOffIsLost(t *testing.T) {
	session, err := sim.OpenSession(scenario.Scenario{}, sim.Options{}, [32]byte{})
	require.NoError(t, err)
	flush := sim.Call{Step: scenario.Step{Verb: scenario.Flush}}
	calls := []sim.Call{flush, {Step: scenario.Step{Verb: scenario.Crash}}, flush}
	window, err := session.Do(calls)
	require.NoError(t, err)
	requirePass(t, window)
	assert.True(t, calls[0].Lost && !calls[2].Lost)
	assert.Equal(t, []trace.Outcome{trace.Failed, trace.OK}, []trace.Outcome{calls[0].Outcome, calls[2].Outcome})
}

// A journal's recovery reads what a crash left, flushes, and relies on that from then on.
func TestWhatWasReadAndFlushedMustSurviveAPowerCut(t *testing.T) {
	for lie, want := range map[string]sim.Verdict{"": sim.Pass, "ignore-flush": sim.Violation} {
		session, err := sim.OpenSession(scenario.Scenario{}, sim.Options{Lie: lie}, [32]byte{})
		require.NoError(t, err)
		for _, call := range []sim.Call{
			{Step: scenario.Step{Verb: scenario.Crash, Name: "before-reply"}},
			{Step: scenario.Step{Verb: scenario.Write, Blocks: 1}, Data: bytes.Repeat([]byte{7}, 512)},
			{Step: scenario.Step{Verb: scenario.Read, Blocks: 1}, Data: make([]byte, 512)},
			{Step: scenario.Step{Verb: scenario.Flush}},
			{Step: scenario.Step{Verb: scenario.PowerCut}},
			{Step: scenario.Step{Verb: scenario.Read, Blocks: 1}, Data: make([]byte, 512)},
		} {
			_, err := session.Do([]sim.Call{call})
			require.NoError(t, err)
		}
		last, err := session.ReadBack()
		require.NoError(t, err)
		assert.Equal(t, want, last.Verdict, lie)
	}
}
