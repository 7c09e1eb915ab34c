package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

func ExampleRun() {
	script, err := scenario.Parse("example", []byte(`doorbell-scenario 1
		write r1 100 8
		move r1 set-lba 200
		propose r1
		expect r1 rejected mismatch lba`))
	if err != nil {
		panic(err)
	}
	result, err := sim.Run(script, sim.Options{})
	fmt.Println(result.Verdict, err)
	// Output: pass <nil>
}

func TestACompletionThatAFailedControllerNeverPostsIsNotOverlooked(t *testing.T) {
	script, err := scenario.Parse("test", []byte(`doorbell-scenario 1
		device queue-entries=2
		discard r1 0 1
		fault r1 double-completion
		post r1
		fault fatal
		poll
		expect r1 ok`))
	require.NoError(t, err)
	result, err := sim.Run(script, sim.Options{})
	require.NoError(t, err)
	require.Equal(t, sim.Pass, result.Verdict)
}

func TestAStepThatCannotHappenIsInconclusive(t *testing.T) {
	for text, want := range map[string]string{
		"write r1 0 1\nfinish r1\ncomplete r1":                        "test:4: complete r1: the request has no command",
		"write r1 0 1\nfinish r1\npropose r1":                         "test:4: propose r1: its driver has sent no such message",
		"write r1 0 1\nfault r1 hang\ncomplete r1":                    "test:4: complete r1: the request has no command",
		"write r1 0 1\nexpect r1 ok":                                  "test:3: expect r1 ok: the expectation is not met; found: pending",
		"write r1 0 1\nfinish r1\nexpect r1 rejected stale":           "test:4: expect r1 rejected stale: the expectation is not met; found: ok; owner d1",
		"write r1 0 1\nexpect stopped":                                "test:3: expect stopped: the expectation is not met; found: running",
		"write r1 0 1\ncrash\nfinish r1":                              "test:4: finish r1: the request is not pending",
		"write r1 0 1\ncrash\npoll":                                   "test:4: poll: no mediator is running",
		"mediator log=memory\nwrite r1 0 1\nfault log-full":           "test:4: fault log-full: the log is in memory",
		"write r1 0 1\nfault r1 repeat-completion":                    "test:3: fault r1 repeat-completion: the device has completed no command",
		"write r1 0 1\nmove r1 burn-tokens\nfinish r1\nmove r1 flood": "test:5: move r1 flood: the request is not pending",
		"write r1 0 1\ncrash at=before-doorbell skip=9":               "test:3: crash at=before-doorbell skip=9: it never struck",
		"write r1 0 1\nfault r1 ignore-flush":                         "test:3: fault r1 ignore-flush: it never struck",
		"write r1 0 1\nmove r1 swap-lbas":                             "test:3: move r1 swap-lbas: it never struck",
		"poll":                                                        "the run made no request",
	} {
		result := run(t, text, sim.Options{})
		assert.Equal(t, sim.Inconclusive, result.Verdict, text)
		require.NotEmpty(t, result.Inconclusive, text)
		assert.Contains(t, result.Inconclusive[0], want)
	}
}

func TestAViolationOutranksAStepThatCannotHappen(t *testing.T) {
	result := run(t, "write r1 100 8\nmove r1 set-lba 200\npropose r1\nexpect r1 rejected mismatch", sim.Options{Spec: corpustest.Spec(t, "iommu-only")})
	assert.Equal(t, sim.Violation, result.Verdict)
	assert.NotEmpty(t, result.Inconclusive)
}

func TestALenientRunSkipsWhatCannotHappen(t *testing.T) {
	result := run(t, "write r1 0 1\nfinish r1\ncomplete r1\nexpect r1 failed\nread r2 0 1", sim.Options{Lenient: true})
	requirePass(t, result)
	assert.Equal(t, []int{2, 3}, result.Skipped)
	assert.EqualValues(t, 2, result.Coverage.Requests)
}

func TestUnknownNamesAreErrorsWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"driver d1 nobody":                          `test:2: there is no driver named "nobody"`,
		"violates nothing":                          `test:2: there is no check named "nothing"`,
		"flush r1\nmove r1 dance":                   `test:3: there is no move named "dance"`,
		"flush r1\nfault r1 flood":                  `test:3: there is no fault named "flood"`,
		"flush r1\nfault r1 fatal":                  "test:3: the fault fatal takes no request",
		"fault hang":                                "test:2: the fault hang needs a request",
		"flush r1\nexpect r1 rejected mismatch lab": `test:3: there is no field named "lab"`,
		"crash at=noon":                             `test:2: there is no crash point named "noon"`,
		"replace d1 d2 nobody":                      `test:2: there is no driver named "nobody"`,
		"flush r1\nexpect r1 rejected rude":         `test:3: there is no reason named "rude"`,
		"flush r1\n\n| operation\n\n| ?\n| x":       "test:6: in the specification:",
	} {
		_, err := sim.Run(parse(t, text), sim.Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestAScenarioBuiltInGoIsValidated(t *testing.T) {
	_, err := sim.Run(&scenario.Scenario{Steps: []scenario.Step{{Verb: scenario.Write, Request: 1}}}, sim.Options{})
	assert.ErrorContains(t, err, `BLOCKS is "0"`)

	result, err := sim.Run(&scenario.Scenario{Steps: []scenario.Step{{Verb: scenario.Write, Request: 1, Blocks: 1}}}, sim.Options{})
	require.NoError(t, err)
	requirePass(t, result)
}

func TestABrokenDriverIsBlamed(t *testing.T) {
	for name, broken := range map[string]driverFunc{
		"silent": func(driver.Event, driver.Sender) {},
		"panics": func(event driver.Event, _ driver.Sender) { _ = event.(*driver.Hello) },
		"floods": func(event driver.Event, out driver.Sender) {
			for range 100_000 {
				out.Observe(1)
			}
		},
		"wrong": func(event driver.Event, out driver.Sender) {
			if seen, ok := event.(*driver.Observation); ok {
				out.Propose(&driver.Proposal{Request: seen.Request, Token: seen.Token})
			} else if _, ok := event.(*driver.Dispatch); ok {
				out.Observe(1)
			}
		},
	} {
		result := run(t, "driver d1 mine\nwrite r1 0 1", sim.Options{Drivers: asMine(broken)})
		require.Len(t, result.Violations, 1, name)
		assert.Equal(t, check.Progress, result.Violations[0].Check, name)
		assert.Equal(t, check.BlameDriver, result.Violations[0].Blame, name)
	}
}

func TestNoDriverIsBlamedForWhatAWrongCommandLeftIt(t *testing.T) {
	// The fallback gets the second half of a request that should have been one command.
	result := run(t, "driver d1 reference\ndriver d2 reference fallback\nwrite r1 0 2\nmove r1 split-fitting\npropose r1\nmove r1 starve",
		sim.Options{Spec: corpustest.Spec(t, "iommu-only")})
	require.NotNil(t, result.Broke(check.Progress))
	assert.Equal(t, check.BlameMediator, result.Broke(check.Progress).Blame)
}

func TestARunThatNeverEndsIsALivelock(t *testing.T) {
	result := run(t, "mediator tick=1us\nmove r1 say-nothing\nwrite r1 0 1", sim.Options{})
	assert.NotNil(t, result.Broke(check.Livelock))
}

func TestManyUnfinishedReadsAreAllJudged(t *testing.T) {
	const reads = 2600
	// Each read is left after its first piece.
	steps := numbered(reads, 0, "read r%[1]d %[2]d 3\ncomplete r%[1]d\nmove r%[1]d starve\n")
	result := run(t, "device block-bytes=4096 transfer-pages=2\nmediator max-pending=4096 log=memory\n"+steps,
		sim.Options{Lenient: true, Checks: check.Options{SkipLinearizability: true}})
	requirePass(t, result)
}

func TestACheckThatGivesUpIsNoPass(t *testing.T) {
	const overlapping = "write r1 0 1\nwrite r2 0 1\nread r3 0 1\nexecute r3\nexecute r2\nexecute r1\ncomplete r1\ncomplete r2\n"
	requirePass(t, run(t, overlapping, sim.Options{Lenient: true}))
	result := run(t, overlapping, sim.Options{Lenient: true, Checks: check.Options{LinearizabilityBudget: 1}})
	assert.Equal(t, sim.Inconclusive, result.Verdict, result.Violations)
	assert.Contains(t, strings.Join(result.Inconclusive, ";"), "linearizability")
}

func TestTheTraceTextDiffsWell(t *testing.T) {
	text := func(prefix string) string {
		var out strings.Builder
		result := run(t, prefix+"write r1 7 1\nmove r1 shift-lba\nfinish r1", sim.Options{})
		require.NoError(t, result.Trace.WriteText(&out))
		require.Equal(t, len(result.Trace.Entries), strings.Count(out.String(), "\n")-strings.Count(out.String(), "time     +"))
		require.Len(t, eventsOf[*trace.Propose](result.Trace), 3)
		return out.String()
	}
	assert.Equal(t, text(""), strings.Replace(text("wait 3ms\n"), "time     +3ms\n", "", 1), "a delay adds one line and changes no other")
	assert.Contains(t, text(""), "d1 proposes for r1 [shift-lba]: token=r1.1 write slot=0 nsid=1 lba=8 blocks=1")
}
