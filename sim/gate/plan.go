package gate

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
)

// testCase is one run: a scenario, or else a seed.
type testCase struct {
	name   string
	script *scenario.Scenario
	seed   uint64
	// calm is a seed without faults, and is measured.
	calm bool
	// twice has it run again, to see that the driver is deterministic.
	twice bool
	// special, if set, does the case in place of one run.
	special func(*worker, testCase) *outcome
}

// stage makes its cases on demand, since there may be any number of seeds.
type stage struct {
	name     string
	count    int
	testCase func(i int) testCase
}

const (
	// The measures come from seeds of their own, so that a bound means the same whichever seeds a user asks for.
	calmSeeds     = 48
	firstCalmSeed = 1_000_000_001

	calmStage, huntStage, enduranceStage, speedStage = "calm", "hunt", "endurance", "speed"

	huntName = "the hunt for triggers"

	repeatEvery = 16
)

// plan returns the stages, with those whose failures are the easiest to understand first.
func plan(ctx context.Context, s *subject, c *Config) ([]stage, error) {
	if len(c.Scenarios) > 0 {
		var given []*scenario.Scenario
		vocabulary := generate.VocabularyOf(c.Spec, nil)
		for _, script := range c.Scenarios {
			// A request that the specification lacks would stop the mediator, through no fault of the driver's.
			script = forGatedDriver(script)
			keepRequests(script, func(request scenario.Step) bool { return vocabulary[request.Verb].Covers(request.Durable) })
			given = append(given, script)
		}
		return []stage{scripted("scenarios", given)}, nil
	}
	speed := listed(speedStage, testCase{name: "the measurement of speed", special: (*worker).measureSpeed})
	if c.SpeedOnly {
		return []stage{speed}, nil
	}
	c.joins = isVersion2(ctx, s, c)
	workloads, err := corpusWorkloads(c)
	stages := []stage{
		scripted("edges", edges(c)),
		scripted("corpus", workloads),
		{name: calmStage, count: calmSeeds, testCase: func(i int) testCase {
			seed := firstCalmSeed + uint64(i)
			return testCase{name: fmt.Sprint("calm seed ", seed), seed: seed, calm: true}
		}},
		{name: "faults", count: int(c.Seeds), testCase: func(i int) testCase {
			seed := c.FirstSeed + uint64(i)
			return testCase{name: fmt.Sprint("seed ", seed), seed: seed}
		}},
	}
	if s.hasCode {
		stages = append(stages, listed(huntStage, testCase{name: huntName, special: (*worker).hunt}))
	}
	return append(stages, listed(enduranceStage, append(endurance(c), soaks(c)...)...), speed), err
}

func listed(name string, cases ...testCase) stage {
	return stage{name: name, count: len(cases), testCase: func(i int) testCase { return cases[i] }}
}

func scripted(name string, scripts []*scenario.Scenario) stage {
	return stage{name: name, count: len(scripts), testCase: func(i int) testCase { return testCase{name: scripts[i].File, script: scripts[i]} }}
}

// caseAt returns the i-th case of all the stages.
func caseAt(stages []stage, i int) testCase {
	for i >= stages[0].count {
		i, stages = i-stages[0].count, stages[1:]
	}
	c := stages[0].testCase(i)
	c.twice = stages[0].name != enduranceStage && i%repeatEvery == 0
	return c
}
