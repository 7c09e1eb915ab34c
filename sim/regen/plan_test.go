package regen

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/texttest"
	"github.com/doorbell/doorbell/sim/gate"
)

var samplePlan = Plan{
	Goal:   "Serve a database's log, on drive #2.\n\nKeep durable writes quick.",
	Bounds: gate.Bounds{CommandsPerRequest: 1.5, StaleRate: 0.07, MeanLatency: 800 * time.Microsecond, P99Latency: 4 * time.Millisecond},
}

func TestVersion1OfAPlanIsRead(t *testing.T) {
	plan, err := ReadPlan("testdata/version-1.plan")
	require.NoError(t, err)
	assert.Equal(t, samplePlan, plan)
}

func TestVersion2OfAPlanIsRead(t *testing.T) {
	plan, err := ReadPlan("testdata/version-2.plan")
	require.NoError(t, err)
	assert.Equal(t, gate.Load{Pending: 48, Slots: 16}, plan.Load)
	assert.Equal(t, 0.4, plan.Bounds.StaleRate)
	assert.Equal(t, []string{
		"min-requests-per-second 20000", "min-speedup 3", "max-commands-per-request 0.25", "max-flushes-per-request 0",
		"max-stale-rate 0.02", "max-fuel-per-request 1500", "max-mean-latency 2ms", "max-write-p99-latency 2.5ms",
	}, plan.Bounds.Speed.Lines())
	retyped := strings.NewReplacer("speed min-speedup 3", "Speed: MIN_SPEEDUP = 3", "2.5ms", "2.5 ms # at most").Replace(plan.String())
	again, err := parsePlan("p", strings.NewReader(retyped))
	require.NoError(t, err)
	assert.Equal(t, plan, again)
	assert.True(t, strings.HasPrefix(samplePlan.String(), "doorbell-plan 1\n"), "the last release can read a plan with no speed line")
}

func TestAPlanReadsTheSameHoweverItWasTyped(t *testing.T) {
	clean := samplePlan.String()
	variants := texttest.Variants(clean)
	variants["blank lines"] = strings.ReplaceAll(clean, "\n", " \r\n\r\n\t")
	variants["spelling"] = strings.NewReplacer("max-stale-rate 0.07", "MAX_STALE_RATE = 7 %", "latency 4ms", "latency:\t4 MS # at most", "800us", "800µs").Replace(clean)
	for _, text := range variants {
		plan, err := parsePlan("p", strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, samplePlan, plan)
	}
}

func TestAStaleRateOfZeroIsABound(t *testing.T) {
	plan, err := parsePlan("p", strings.NewReader("doorbell-plan 1\nmax-stale-rate 0%"))
	require.NoError(t, err)
	assert.Positive(t, plan.Bounds.StaleRate)
	assert.Less(t, plan.Bounds.StaleRate, 1e-100)
}

func TestAPlanBoundsOneChange(t *testing.T) {
	want := Plan{Touch: "scheduler merger encoder", Improve: "read-p99-latency", MinGain: 1.5}
	for _, text := range []string{want.String(), "doorbell-plan 2\nTouch: Scheduler, merger\ntouch encoder # too\nimprove = Read p99_latency\nmin_gain 1.5 x"} {
		plan, err := parsePlan("p", strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, want, plan)
	}
}

func TestFlawsInAPlanAreNamed(t *testing.T) {
	const header, second, speed = "doorbell-plan 1\n", "doorbell-plan 2\n", "doorbell-plan 2\nspeed "
	for text, want := range map[string]string{
		"# nothing":                                     "p:1: the file is empty",
		texttest.Unmarked(header)[1]:                    texttest.NoMark,
		"goal fast":                                     "p:1: not a plan",
		"doorbell-plan 3":                               `p:1: version "3" is unknown`,
		header + "goal fast\nand small":                 `p:3: "and" is unknown`,
		header + "goal caf\xe9":                         "p:2: the goal has a control character, or is in a legacy encoding",
		header + "goal \x1b[2J":                         "p:2: the goal has a control character",
		header + "max-stale-rate 5":                     "must be a share",
		header + "max-stale-rate NaN":                   "must be a share",
		header + "max-stale-rate":                       "must be a share",
		header + "max-stale-rate 0\nmax-stale-rate 0.5": "p:3: there is already",
		header + "max-commands-per-request 1,5":         "a number from 1 up",
		header + "max-commands-per-request 1 5":         "a number from 1 up",
		header + "max-commands-per-request 0":           "a number from 1 up",
		header + "max-p99-latency 200":                  "a time above zero",
		header + "max-mean-latency 0s":                  "a time above zero",
		header + strings.Repeat("\n", maxTextBytes):     "over the limit",

		header + "speed min-speedup 3":                     `p:2: a speed line needs the first line "doorbell-plan 2"`,
		header + "touch encoder":                           `p:2: a touch line needs the first line "doorbell-plan 2"`,
		second + "touch # nothing":                         "p:2: touch names no module",
		second + "improve speedup":                         `p:2: "speedup" is no figure of speed; there are requests-per-second, `,
		second + "improve stale-rate\nimprove p99-latency": "p:3: there is already",
		second + "improve stale-rate\nmin-gain 20%":        `p:3: min-gain is "20%", and must be how many times better`,
		second + "improve stale-rate\nmin-gain 0":          "must be how many times better",
		second + "min-gain 2":                              "p: min-gain needs a line that says what to improve",
		speed + "fast":                                     `p:2: "fast" is no bound on speed`,
		speed + "min-speedup 0":                            "a number above zero",
		speed + "min-speedup 1e3":                          "a number above zero",
		speed + "min-requests-per-second 20,000":           "a number above zero",
		speed + "max-read-p99-latency 200":                 "a time above zero",
		speed + "max-stale-rate 0\nspeed max-stale-rate 1": "p:3: speed has the bound max-stale-rate already",
		speed + "pending 0":                                "a whole number from 1 up",
		speed + "pending 257":                              "1 to 256 requests pending",
		speed + "slots 8\nspeed slots 8":                   "p:3: there is already",
	} {
		_, err := parsePlan("p", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(samplePlan.String())
	f.Add("doorbell-plan 2\nspeed slots 8\nspeed max-stale-rate 2%\nspeed max-read-mean-latency 1ms")
	f.Add("doorbell-plan 2\ntouch a, b\nimprove read p99 latency\nmin-gain 1.5x")
	f.Add("Doorbell-Plan: 1\r\ngoal: = x\ngoal\nmax-stale-rate 0 %\n")
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := parsePlan("p", strings.NewReader(text))
		if err != nil || len(plan.String()) > maxTextBytes {
			return
		}
		require.NoError(t, plan.Bounds.Validate())
		again, err := parsePlan("p", strings.NewReader(plan.String()))
		require.NoError(t, err)
		require.Equal(t, plan, again)
	})
}
